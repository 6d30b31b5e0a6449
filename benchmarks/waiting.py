"""What waiting runs cost the others: `python -m benchmarks.waiting`.

It starts an installation and measures it twice: first with no run waiting, then with many parked at their gates in
the same tenant. Each of those has finished one task with a long result, so that holding it in memory would show. The
model answers at once, so the times are the platform's own.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.support.client import Client, task
from tests.support.installation import Installation
from tests.support.scripted import ScriptedModel
from tests.support.services import Postgres, Redis

RESULT = "".join(f"Finding {number} concerns item {number * 7919 % 10_007}. " for number in range(600))
CALLERS = 8
IDLE_SECONDS = 5
GATED = [task("report"), task("send", "report", approval=True)]
SET_UP = """
from datetime import timedelta
from approvals.models import Policy
from tenants import actions, scope
with scope.tenant(actions.find_tenant("default").id):
    Policy.objects.create(kind="task", timeout=timedelta(days=1))
"""


@contextmanager
def installed(database: str, model: ScriptedModel) -> Iterator[Installation]:
    with ExitStack() as stack:
        settings = {}
        if database == "postgresql":
            postgres, redis = Postgres(durable=True), Redis()
            stack.callback(postgres.remove)
            stack.callback(redis.stop)
            settings = {"DATABASE_URL": postgres.start().create("tutti"), "REDIS_URL": redis.start().url}
        site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())), model, **settings)
        stack.callback(site.kill)
        site.up()
        site.run("shell", "-c", SET_UP)
        yield site


def count(site: Installation, condition: str) -> int:
    return site.sql(f"SELECT count(*) FROM orchestration_run WHERE {condition}")[0][0]


def park(api: Client, model: ScriptedModel, runs: int) -> list[dict[str, str]]:
    """A few at a time: a burst would leave the workers at its own high-water mark, which is not the waiting's cost."""

    def one(number: int) -> dict[str, str]:
        run = api.run(f"Request {number}", tasks=GATED)
        assert run["status"] == "waiting", run
        model.calls.clear()
        return {"id": run["id"]}

    with ThreadPoolExecutor(CALLERS) as callers:
        return list(callers.map(one, range(runs)))


def seconds_for_a_run(api: Client) -> float:
    began = time.perf_counter()
    run = api.run(tasks=[task("a"), task("b", "a")])
    assert run["status"] == "succeeded", run
    return time.perf_counter() - began


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(site: Installation, api: Client, probes: int) -> dict[str, str]:
    alone = [seconds_for_a_run(api) * 1000 for _ in range(probes)]
    began = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as callers:
        list(callers.map(seconds_for_a_run, [api] * probes * 2))
    rate = probes * 2 / (time.perf_counter() - began)
    workers = site.workers(busy=True) + site.workers(busy=False)
    before = cpu_seconds(workers)
    time.sleep(IDLE_SECONDS)
    idle = (cpu_seconds(workers) - before) / IDLE_SECONDS
    waiting = count(site, "status = 'waiting'")
    return {
        "Runs waiting": f"{waiting:,}",
        "Runs that a worker holds": f"{count(site, 'shift_id IS NOT NULL'):,}",
        "Workers' resident memory, MB": f"{sum(worker.memory_info().rss for worker in workers) / 1e6:.1f}",
        "Workers' CPU when idle, % of a core": f"{idle * 100:.1f}",
        "A two-task run, median ms": f"{statistics.median(alone):.0f}",
        "A two-task run, 95th percentile ms": f"{statistics.quantiles(alone, n=20, method='inclusive')[-1]:.0f}",
        f"Two-task runs a second, {CALLERS} callers": f"{rate:.0f}",
    }


def compare(database: str, runs: int, probes: int) -> None:
    model = ScriptedModel()
    model.script("do report", RESULT)
    with installed(database, model) as site:
        api = site.client()
        for run in park(api, model, min(runs, 200)):  # so that both measurements are of warm processes
            api.control(run, "cancel")
        before = measure(site, api, probes)
        oldest = park(api, model, runs)[0]
        after = measure(site, api, probes)
        [gate] = api.get("approvals/", params={"run": oldest["id"]}).json()["results"]
        began = time.perf_counter()
        api.post(f"approvals/{gate['id']}/decision/", json={"decision": "approve"}).raise_for_status()
        assert api.wait(oldest)["status"] == "succeeded"
        resumed = time.perf_counter() - began
    model.close()
    print(f"\n| {database} | Before | After |\n|---|---|---|")
    for name in before:
        print(f"| {name} | {before[name]} | {after[name]} |")
    print(f"\nThe waiting runs' results come to {runs * len(RESULT) / 1e6:.0f} MB.")
    print(f"The oldest ended {resumed * 1000:.0f} ms after its approval was sent.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000, help="How many wait.")
    parser.add_argument("--probes", type=int, default=200, help="How many other runs are timed, each time.")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], action="append", help="Default: both.")
    options = parser.parse_args()
    if options.runs < 1 or options.probes < 2:
        parser.error("It takes at least one run and two probes.")
    for database in options.database or ["sqlite", "postgresql"]:
        compare(database, options.runs, options.probes)


if __name__ == "__main__":
    main()
