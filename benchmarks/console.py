"""The console's pages in a tenant with 100,000 runs: `python -m benchmarks.console`, and again with TEST_ON=postgresql.

Two real runs are made. One is then copied, with its tasks, events and ledger rows, over the last 90 days. The figures
are CPU time, the database server's included, so that they hold on a busy machine.
"""

import os
import random
import shutil
import statistics
import time
from contextlib import ExitStack
from datetime import timedelta
from uuid import uuid4

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.conf import settings  # noqa: E402
from django.db import connection, transaction  # noqa: E402
from django.test import Client  # noqa: E402
from django.utils import timezone  # noqa: E402

from agents.models import Call  # noqa: E402
from orchestration.models import Event, Run, Task  # noqa: E402
from tests.support import services  # noqa: E402
from tests.support.client import task  # noqa: E402
from tests.support.installation import Installation  # noqa: E402
from tests.support.people import Team  # noqa: E402
from tests.support.scripted import ScriptedModel  # noqa: E402

RUNS, DAYS, ROUNDS = 100_000, 90, 20
STATUSES = {"succeeded": 90, "failed": 5, "partial": 2, "cancelled": 2, "paused": 1}


def copy_runs(run):
    chance, now, fields = random.Random(1), timezone.now(), Run._meta.concrete_fields
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 9))) for _ in range(5000)]
    usual = {field: field.get_db_prep_save(getattr(run, field.attname), connection) for field in fields}

    def values(number):
        at = now - timedelta(DAYS * (1 - number / RUNS))
        own = {"id": uuid4(), "created_at": at, "ended_at": at + timedelta(seconds=9), "context": {"order": number}}
        own |= {"input": " ".join(chance.choices(words, k=chance.randint(10, 140)))}
        own |= {"status": chance.choices([*STATUSES], [*STATUSES.values()])[0]}
        return [
            each.get_db_prep_save(own[each.name], connection) if each.name in own else usual[each] for each in fields
        ]

    columns, marks = ", ".join(f'"{field.column}"' for field in fields), ", ".join(["%s"] * len(fields))
    with connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO orchestration_run ({columns}) VALUES ({marks})", map(values, range(RUNS)))


def copy_parts(model, *originals):
    columns = [field.column for field in model._meta.concrete_fields if field.column != "id"]
    chosen = [{"run_id": "run.id", "at": "run.created_at"}.get(each, f'part."{each}"') for each in columns]
    ids, table = [Run._meta.pk.get_db_prep_value(run.id, connection) for run in originals], model._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(chosen)} FROM orchestration_run run "
            f"CROSS JOIN {table} part WHERE part.run_id = %s AND run.id NOT IN (%s, %s) ORDER BY run.created_at",
            [ids[0], *ids],
        )


def cpu_seconds():
    server = 0
    if services.SCALED_OUT:
        with open(f"/proc/{connection.connection.info.backend_pid}/schedstat") as counters:  # noqa: PTH123
            server = int(counters.read().split()[0]) / 1e9
    return time.process_time() + server


def measure(client, path):
    taken = []
    for _ in range(1 + (5 if path.startswith(("/usage", "/admin/agents")) else ROUNDS)):
        began = cpu_seconds()
        assert client.get(path).status_code == 200, path
        taken.append(1000 * (cpu_seconds() - began))
    first, *rest = taken
    p95 = statistics.quantiles(rest, n=20, method="inclusive")[-1]
    print(f"{path[:60]:60} first {first:6.0f}  median {statistics.median(rest):6.0f}  p95 {p95:6.0f} ms", flush=True)


def fill(team, small, large):
    with team.scope(), transaction.atomic():
        if services.SCALED_OUT:
            connection.cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        small, large = (Run.objects.get(pk=run["id"]) for run in (small, large))
        copy_runs(small)
        for model in Event, Task, Call:
            copy_parts(model, small, large)
        print({model.__name__: model.objects.count() for model in (Run, Event, Task, Call)})
        middle = Run.objects.order_by("created_at").values_list("pk", flat=True)[RUNS // 2]
    if services.SCALED_OUT:  # autovacuum would have done it by now. A parallel worker's time would not be counted.
        connection.cursor().execute("VACUUM ANALYZE")
        connection.cursor().execute("SET max_parallel_workers_per_gather = 0")
    return middle


def main():
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, settings.HOME)
        stack.callback((model := ScriptedModel()).close)
        storage = {}
        if services.SCALED_OUT:
            stack.callback(services.postgres.remove)
            storage = {"DATABASE_URL": services.postgres.start().create("tutti")}
        stack.callback((site := Installation(settings.HOME, model, **storage)).kill)
        site.up()
        team = Team(site.url)
        small = team.admin.api.run(tasks=[task("a"), task("b"), task("c"), task("d", "a", "b", "c")])
        large = team.admin.api.run(tasks=[task(f"t{each}", *[f"t{each // 2}"][:each]) for each in range(100)])
        site.kill()
        middle, client = fill(team, small, large), Client()
        client.force_login(team.admin.user)
        searches = ["", "status=failed", "status=succeeded&status=failed", "q=abc", "q=nowhere0", "q=无", "q=order=7"]
        searches += ["q=nowhere0&status=succeeded", "workflow=chat", f"q={middle.hex[:8]}", f"before={middle}"]
        pages = ["/", f"/runs/{middle}/", f"/runs/{large['id']}/", "/admin/orchestration/run/", "/usage/?by=agent"]
        for path in *(f"/runs/?{each}" for each in searches), *pages, "/admin/agents/call/":
            measure(client, path)


if __name__ == "__main__":
    main()
