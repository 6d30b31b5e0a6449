"""Many callers at once, and the figures made of their times."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import aiohttp

from tests.support.client import Client, task

Figures = Iterator[tuple[str, Any]]


def session(api: Client) -> aiohttp.ClientSession:
    headers, limit = {"Authorization": f"Bearer {api.key}"}, aiohttp.ClientTimeout(total=None)
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(api.url, headers=headers, connector=connector, timeout=limit, raise_for_status=True)


async def run(http: aiohttp.ClientSession, tasks: list[dict], wait: int = 300, **fields: Any) -> dict:
    async with http.post(f"/api/v1/runs/?wait={wait}", json={"input": "Review it.", "tasks": tasks, **fields}) as reply:
        found = await reply.json()
    assert not wait or found["status"] in ("succeeded", "waiting"), found["error"]
    return found


def marked(name: str, mark: str, *depends_on: str, **more: Any) -> dict:
    """A task whose mark tells the timed model what to do."""
    return task(name, *depends_on, instruction=f"[[{mark}]]", **more)


def spread(seconds: Sequence[float]) -> dict[str, float]:
    cuts = statistics.quantiles(seconds, n=20, method="inclusive")
    return {"p50_ms": round(cuts[9] * 1000, 1), "p95_ms": round(cuts[18] * 1000, 1)}
