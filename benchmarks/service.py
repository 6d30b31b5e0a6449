"""How Tutti behaves as a service, on both databases: python -m benchmarks.service

Start-up, idle cost, takeover after kills, and one tenant's delay behind another's 2,000 runs.
"""

import asyncio
import json
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import uvloop

from benchmarks import rig
from benchmarks.wide import calling
from tests.support.client import Client, task
from tests.support.installation import Installation
from tests.support.scripted import ScriptedModel
from tests.support.waiting import until


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return round(time.monotonic() - began, 2)


def idle_percent(site: Installation) -> float:
    time.sleep(3)
    before = rig.cpu_seconds(site.family())
    time.sleep(20)
    return round((rig.cpu_seconds(site.family()) - before) / 20 * 100, 1)


def takeovers(site: Installation, api: Client, model: ScriptedModel) -> dict[str, float]:
    """From the kill, or from a restart being ready, until the call in flight is sent again."""

    def everything() -> None:
        site.kill()
        site.up()

    found = {}
    faults = {"worker": lambda: site.workers(busy=True)[0].kill(), "cluster": lambda: site.cluster()[0].kill()}
    for name, fault in (faults | {"everything": everything}).items():
        hold = model.hold("do a")
        run = api.start(tasks=[task("a")])
        hold.reached()
        time.sleep(5)  # so that the leases are in their steady state
        fault()
        found[name] = seconds(lambda hold=hold: hold.reached(2))
        hold.release()
        api.wait(run)
    return found


def flood(url: str, key: str, milliseconds: int) -> None:
    tasks = [*(task(name, instruction=f"[[{name} {milliseconds}]]") for name in "abc"), task("join", *"abc")]

    async def submit_all() -> None:
        async with calling.session(Client(url, key)) as http:
            await asyncio.gather(*(calling.run(http, tasks) for _ in range(2000)))

    uvloop.run(submit_all())


def delay_behind(busy: Client, quiet: Client, milliseconds: int) -> dict[str, float]:
    """The quiet tenant runs one request after another for as long as the busy one's 2,000 runs last."""
    quiet.run()
    with ProcessPoolExecutor(1) as pool:  # or the quiet client would wait behind the busy one in this process
        flooding, times = pool.submit(flood, busy.url, busy.key, milliseconds), []
        while not flooding.done():
            times.append(seconds(quiet.run))
            time.sleep(0.05)
        flooding.result()
    return {"p50": round(statistics.median(times), 2), "max": max(times)}


def measure(database: str) -> dict[str, object]:
    with ExitStack() as stack:
        model = ScriptedModel()
        site = stack.enter_context(rig.installation(database, model))
        stack.callback(model.close)
        api = site.client()
        site.run("addtenant", "quiet")
        found: dict[str, object] = {"ready_s": seconds(site.up), "idle_percent_of_a_core": idle_percent(site)}
        found["takeover_s"] = takeovers(site, api, model)
        site.processes[-1].terminate()
        until(lambda: not site.family())
        site.env["OPENAI_BASE_URL"] = stack.enter_context(rig.timed_model()).url
        site.up()
        for milliseconds in 0, 2000:
            delay = delay_behind(api, site.client("quiet"), milliseconds)
            found[f"one_run_behind_2000_with_{milliseconds}_ms_calls_s"] = delay
        return found


def main() -> None:
    rig.allow_many_sockets()
    for database in rig.DATABASES:
        print(database, json.dumps(measure(database)), flush=True)


if __name__ == "__main__":
    main()
