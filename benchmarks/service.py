"""How Tutti behaves as a service, on both databases: python -m benchmarks.service

Start-up, idle cost, the delay before a run's first call, takeover after kills, and one tenant's delay behind
another's 2,000 runs.
"""

import asyncio
import json
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import aiohttp
import uvloop

from benchmarks.engines.__main__ import timed_model
from tests.support import services
from tests.support.client import Client, task
from tests.support.installation import Installation
from tests.support.scripted import ScriptedModel
from tests.support.waiting import until


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return round(time.monotonic() - began, 2)


def idle_percent(site: Installation) -> float:
    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in site.family())

    time.sleep(3)
    before = used()
    time.sleep(20)
    return round((used() - before) / 20 * 100, 1)


def first_call_ms(api: Client, model: ScriptedModel) -> float:
    sent, called = [], []
    model.script("do a", lambda call: called.append(time.monotonic()) or "Done.")
    for number in range(50):
        time.sleep(number % 10 * 0.007)  # out of step with any poll
        sent.append(time.monotonic())
        api.run(tasks=[task("a")])
    return round(1000 * statistics.median(end - start for start, end in zip(sent, called, strict=True)), 1)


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
        options = {"connector": aiohttp.TCPConnector(limit=0), "headers": {"Authorization": f"Bearer {key}"}}
        async with aiohttp.ClientSession(url, **options) as http:

            async def run() -> None:
                async with http.post("/api/v1/runs/?wait=300", json={"input": "x", "tasks": tasks}) as reply:
                    assert (await reply.json())["status"] == "succeeded"

            await asyncio.gather(*(run() for _ in range(2000)))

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


def measure(storage: dict[str, str]) -> dict[str, object]:
    with ExitStack() as stack:
        model = ScriptedModel()
        site = Installation(stack.enter_context(tempfile.TemporaryDirectory()), model, **storage)
        stack.callback(model.close)
        stack.callback(site.kill)
        api = site.client()
        site.run("addtenant", "quiet")
        found: dict[str, object] = {"ready_s": seconds(site.up), "idle_percent_of_a_core": idle_percent(site)}
        found["first_call_ms"] = first_call_ms(api, model)
        found["takeover_s"] = takeovers(site, api, model)
        site.processes[-1].terminate()
        until(lambda: not site.family())
        site.env["OPENAI_BASE_URL"] = timed_model(stack).url
        site.up()
        for milliseconds in 0, 2000:
            delay = delay_behind(api, site.client("quiet"), milliseconds)
            found[f"one_run_behind_2000_with_{milliseconds}_ms_calls_s"] = delay
        return found


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print("embedded", json.dumps(measure({})), flush=True)
    postgres, redis = services.Postgres(durable=True), services.Redis()
    try:
        storage = {"DATABASE_URL": postgres.start().create("tutti"), "REDIS_URL": redis.start().url}
        print("scaled out", json.dumps(measure(storage)))
    finally:
        postgres.remove()
        redis.stop()


if __name__ == "__main__":
    main()
