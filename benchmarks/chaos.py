"""Runs through a storm of faults, on two clusters: python -m benchmarks.chaos [--runs N] [--faults N] [--seed N]

It starts its own PostgreSQL, Redis and scripted model. Each reply is a digest of the inputs that its task was shown,
so a run's output is right only if every task ran after its parents and saw their stored results.
"""

import argparse
import hashlib
import json
import random
import re
import signal
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import psutil

from tests.support import services
from tests.support.client import Client
from tests.support.installation import Installation
from tests.support.scripted import Hold, Reply, ScriptedModel
from tests.support.waiting import until

SHAPE = {"a": [], "b": ["a"], "c": ["a"], "d": ["c"], "e": ["b", "d"]}
SECONDS_A_FAULT = 3


def answer(run: int | str, task: str, inputs: list[str]) -> str:
    return "result-" + hashlib.sha256(f"{run}/{task}/{sorted(inputs)}".encode()).hexdigest()[:16]


def expected(run: int, task: str) -> str:
    return answer(run, task, [expected(run, parent) for parent in SHAPE[task]])


class Storm:
    """Each public method is one kind of fault."""

    KINDS = (
        "kill_worker",
        "kill_any_cluster_process",
        "kill_cluster_main",
        "kill_supervisor",
        "kill_everything",
        "kill_web",
        "freeze_worker",
        "stop_cluster",
        "restart_redis",
        "restart_postgresql",
    )

    def __init__(self, site: Installation, postgres: services.Postgres, redis: services.Redis, seed: int) -> None:
        self.site, self.postgres, self.redis, self.random = site, postgres, redis, random.Random(seed)
        self.clusters: list[psutil.Popen] = []
        self.timers: list[threading.Timer] = []
        self._start_all()

    def _start_all(self) -> None:
        self.web = self.site.spawn("web", "--port", self.site.port)
        self.clusters = [self.site.spawn("qcluster", "--workers", 1) for _ in range(2)]
        until(self.site.healthy)

    def _worker(self) -> psutil.Process:
        return self.random.choice(until(lambda: self.site.workers(busy=True) or self.site.workers(busy=False)))

    def _replace_cluster(self, how: signal.Signals) -> None:
        self.clusters.pop(self.random.randrange(2)).send_signal(how)
        self.clusters.append(self.site.spawn("qcluster", "--workers", 1))

    def kill_worker(self) -> None:
        self._worker().kill()

    def kill_any_cluster_process(self) -> None:
        self.random.choice(until(lambda: [each for main in self.site.cluster() for each in main.children()])).kill()

    def kill_cluster_main(self) -> None:
        self.random.choice(until(self.site.cluster)).kill()

    def kill_supervisor(self) -> None:
        self._replace_cluster(signal.SIGKILL)

    def stop_cluster(self) -> None:
        self._replace_cluster(signal.SIGTERM)

    def kill_everything(self) -> None:
        self.site.kill()
        self._start_all()

    def kill_web(self) -> None:
        for process in self.web.children():
            process.kill()

    def freeze_worker(self) -> None:
        worker = self._worker()
        worker.suspend()
        self.timers.append(threading.Timer(self.random.uniform(2, 12), self._thaw, [worker]))
        self.timers[-1].start()

    @staticmethod
    def _thaw(worker: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess):
            worker.resume()

    def restart_redis(self) -> None:
        self.redis.stop()
        time.sleep(self.random.uniform(0.5, 3))
        self.redis.start()

    def restart_postgresql(self) -> None:
        self.postgres.stop(crash=True)
        time.sleep(self.random.uniform(0, 3))
        self.postgres.start()


def script(model: ScriptedModel, seed: int) -> None:
    delays = random.Random(seed)

    def reply(call):
        run, task = re.findall(r"task (\d+)/(\w)\.$", call.prompt)[0]
        hold = Hold()
        threading.Timer(delays.uniform(0.05, 1.5), hold.release).start()
        return Reply(hold, answer(run, task, re.findall(r"result-\w+", call.prompt)))

    model.script(".", reply)


def submit(api: Client, number: int) -> str:
    tasks = [{"id": name, "instruction": f"task {number}/{name}.", "depends_on": SHAPE[name]} for name in SHAPE]

    def try_once() -> str | None:
        with suppress(httpx2.TransportError):
            headers = {"Idempotency-Key": str(number)}
            response = api.post("runs/", json={"input": "Chaos", "tasks": tasks}, headers=headers, timeout=10)
            return None if response.status_code == 503 else response.raise_for_status().json()["id"]
        return None

    return until(try_once, 300)


def check(api: Client, model: ScriptedModel, ids: list[str]) -> dict[str, int]:
    calls = Counter(call.prompt.rpartition(" ")[2] for call in model.calls)
    found = Counter(dict.fromkeys(["unfinished", "wrong_outputs", "stored_steps_repeated", "logs_with_gaps"], 0))
    for number, run_id in enumerate(ids):
        run = api.read({"id": run_id}, wait=80)
        found["unfinished"] += run["status"] != "succeeded"
        found["wrong_outputs"] += [each["output"] for each in run["tasks"]] != [
            expected(number, name) for name in SHAPE
        ]
        events = api.get(f"runs/{run_id}/events/").json()["results"]
        found["logs_with_gaps"] += [event["seq"] for event in events] != list(range(1, len(events) + 1))
        for name in SHAPE:
            *starts, last = [e["type"] for e in events if e["task"] == name and e["type"][:5] == "tool."] or [""]
            # Every call has a stored start before it, and no start follows a stored result.
            once = last == "tool.result" and set(starts) == {"tool.call"} and calls[f"{number}/{name}."] <= len(starts)
            found["stored_steps_repeated"] += not once
    return {**found, "calls_sent_again": len(model.calls) - len(SHAPE) * len(ids)}


def chaos(runs: int, faults: int, seed: int) -> dict[str, object]:
    with ExitStack() as stack:
        postgres, redis, model = services.Postgres(), services.Redis(), ScriptedModel()
        for stop in postgres.remove, redis.stop, model.close:
            stack.callback(stop)
        settings = {"DATABASE_URL": postgres.start().create("tutti"), "REDIS_URL": redis.start().url}
        site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())), model, **settings)
        stack.callback(site.kill)
        script(model, seed)
        storm, api, ids, began = Storm(site, postgres, redis, seed), site.client(), [], time.monotonic()
        kinds = [Storm.KINDS[number % len(Storm.KINDS)] for number in range(faults)]
        storm.random.shuffle(kinds)
        for done, kind in enumerate(kinds, 1):
            ids += [submit(api, number) for number in range(len(ids), runs * done // faults)]
            time.sleep(storm.random.uniform(0.2, 1))  # so that the fault finds calls in flight
            with suppress(psutil.NoSuchProcess):
                getattr(storm, kind)()
            time.sleep(storm.random.uniform(0, SECONDS_A_FAULT))
        for timer in storm.timers:
            timer.join()
        until(site.healthy)
        found = check(api, model, ids)
        [(stored,)] = site.sql("SELECT count(*) FROM orchestration_run")
        return {"runs": stored, "faults": faults, **found, "seconds": round(time.monotonic() - began)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("runs", 500), ("faults", 50), ("seed", 1):
        parser.add_argument(f"--{name}", type=int, default=default)
    print(json.dumps(chaos(**vars(parser.parse_args()))))
