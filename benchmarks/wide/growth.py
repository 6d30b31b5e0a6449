"""Whether time and memory keep in proportion to the work."""

import asyncio
import re
import time
from pathlib import Path

import psutil
import uvloop

from benchmarks import rig
from benchmarks.wide import calling
from benchmarks.wide.calling import Figures, marked
from tests.support.client import Client
from tests.support.installation import Installation

ROUNDS, RUNS_A_ROUND = 25, 1000


def peak_mb(process: psutil.Process) -> float:
    """Since it was last asked. Linux only."""
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return int(kilobytes) / 1000


def shapes(count: int, size: int) -> dict[str, list[dict]]:
    mark, names = f"size {size}", [f"t{number}" for number in range(count)]
    return {
        "chain": [marked(name, mark, *names[place - 1 : place]) for place, name in enumerate(names)],
        "fan": [marked(name, mark) for name in names],
        "tree": [marked(name, mark, *names[2 * place + 1 : 2 * place + 3]) for place, name in enumerate(names)],
    }


def one_run(site: Installation, api: Client) -> Figures:
    workers = rig.workers(site)
    api.run(tasks=shapes(10, 100)["fan"])

    def more_mb() -> int:
        return round(max(peak_mb(worker) - rested for worker, rested in zip(workers, resting, strict=True)))

    resting = [min(peak_mb(worker), peak_mb(worker)) for worker in workers]
    for count, size in (100, 10_000), (1000, 10_000), (100, 1_000_000):
        for shape, tasks in shapes(count, size).items():
            began = time.monotonic()
            run = api.start(tasks=tasks, wait=300, merge="priority")
            assert run["status"] == "succeeded", run["error"]
            figures = {"s": round(time.monotonic() - began, 2), "more_mb": more_mb()}
            yield f"A {shape} of {count:,} tasks, each giving {size // 1000:,} kB", figures


def endurance(site: Installation, api: Client) -> Figures:
    """`crowd` once, then 100,000 instant tasks, of which PostgreSQL's share of the CPU is taken too."""
    workers = rig.workers(site)

    async def crowd(milliseconds: int) -> None:
        tasks = [*(marked(name, f"{name} {milliseconds}") for name in "abc"), marked("d", f"d {milliseconds}", *"abc")]
        async with calling.session(api) as http:
            await asyncio.gather(*(calling.run(http, tasks) for _ in range(RUNS_A_ROUND)))

    def costs() -> dict[str, float]:
        found = {"tutti": rig.cpu_seconds(site.family()), "wall": time.monotonic()}
        if site.postgres:
            found["postgresql"] = sum(site.postgres.cpu_times()[:4]) + rig.cpu_seconds(site.postgres.children())
        return found

    uvloop.run(crowd(5000))
    yield "`crowd`: the largest worker's peak, MB", round(max(map(peak_mb, workers)))
    before, resident = costs(), []
    for _ in range(ROUNDS):
        uvloop.run(crowd(0))
        resident.append(round(max(worker.memory_info().rss for worker in workers) / 1e6))
    tasks = ROUNDS * RUNS_A_ROUND * 4
    yield "The largest worker after each 20,000 tasks, MB", resident[4::5]
    yield "ms a task", {name: round((spent - before[name]) * 1000 / tasks, 3) for name, spent in costs().items()}
    if site.postgres:
        [(stored, logged)] = site.sql("SELECT pg_database_size('tutti'), pg_current_wal_lsn() - '0/0'")
        yield "Bytes a task", {"stored": stored // tasks, "logged": int(logged) // tasks}
