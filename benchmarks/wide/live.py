"""How soon a request, a decision or a model's words have their effect."""

import asyncio
import json
import re
import time
from collections.abc import Callable

import aiohttp
import httpx2
import openai
import uvloop

from benchmarks import rig
from benchmarks.wide import calling
from benchmarks.wide.calling import Figures, marked, spread
from tests.support.client import Client
from tests.support.installation import Installation

SAMPLES = 40
STREAMS, VIEWERS_EACH, STREAM_SECONDS = 100, 10, 10
STAMP = re.compile(r"t(\d+\.\d+)")


def handovers(site: Installation, api: Client) -> Figures:
    """Each is timed from the caller's sending until the model has the request."""
    calls, first = site.env["OPENAI_BASE_URL"].removesuffix("v1") + "calls", [marked("a", "a 0")]
    chat = openai.OpenAI(base_url=f"{site.url}/v1", api_key=api.key).chat.completions
    api.post("presets/", json={"name": "one", "settings": {"tasks": first}}).raise_for_status()

    def timed(act: Callable[..., object], prepare: Callable[[], tuple] = tuple, samples: int = SAMPLES) -> dict:
        times = []
        for number in range(samples):
            arguments = prepare()
            time.sleep(0.02 + number % 10 * 0.007)  # out of step with any poll
            began = time.monotonic()
            act(*arguments)
            times.append(model.delete(calls).json()[-1][1] - began)
        return spread(times)

    def gated() -> tuple[dict, str]:
        run = api.run(tasks=[marked("a", "a 0", approval=True)])
        return run, api.get("approvals/", params={"run": run["id"]}).json()["results"][0]["id"]

    def by_rest(run: dict, gate: str) -> None:
        api.post(f"approvals/{gate}/decision/", json={"decision": "approve"}).raise_for_status()
        api.wait(run)

    def by_socket(run: dict, gate: str) -> None:
        socket.send(json.dumps({"type": "decision", "approval": gate, "decision": "approve"}))
        while api.wait(run)["status"] == "waiting":
            time.sleep(0.05)

    with httpx2.Client() as model, api.socket("/ws/approvals/", max_queue=None) as socket:
        yield "Submit, by REST", timed(lambda: api.run(tasks=first))
        yield "Submit, as a chat", timed(lambda: chat.create(model="one", messages=[{"role": "user", "content": "Go"}]))
        yield "Submit, by `ask`", timed(lambda: site.run("ask", "--preset", "one", "Go"), samples=5)
        yield "Decision, by REST", timed(by_rest, gated)
        yield "Decision, by socket", timed(by_socket, gated)


def streams(site: Installation, api: Client) -> Figures:
    """Each chunk holds the time at which the model sent it. The oldest in a message counts."""
    ages: list[float] = []
    chunks: list[int] = []

    async def view(socket: aiohttp.ClientWebSocketResponse) -> None:
        seen = 0
        async for message in socket:
            if '"message.delta"' in message.data and (stamps := STAMP.findall(message.data)):
                ages.append(time.monotonic() - float(stamps[0]))
                seen += len(stamps)
        chunks.append(seen)

    async def watch_all() -> None:
        tasks = [marked("wait", "wait 4000"), marked("talk", f"stream {STREAM_SECONDS * 1000}", "wait")]
        async with calling.session(api) as http:
            runs = await asyncio.gather(*(calling.run(http, tasks, wait=0) for _ in range(STREAMS)))
            sockets = await asyncio.gather(*(http.ws_connect(f"/ws/runs/{run['id']}/") for run in runs * VIEWERS_EACH))
            await asyncio.gather(*map(view, sockets))

    before, began = rig.cpu_seconds(site.family()), time.monotonic()
    uvloop.run(watch_all())
    assert set(chunks) == {STREAM_SECONDS * 50}, "every viewer must get every chunk"
    cores = (rig.cpu_seconds(site.family()) - before) / (time.monotonic() - began)
    figures = spread(ages) | {"worst_ms": round(max(ages) * 1000), "cores": round(cores, 2)}
    yield f"{STREAMS} streams of 50 chunks a second to {len(chunks):,} sockets", figures
