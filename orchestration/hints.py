"""Messages over the channel layer that cut a poll short. Losing every one makes the system slower, not wrong."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any
from uuid import UUID

from channels.layers import get_channel_layer
from django.conf import settings

log = logging.getLogger(__name__)

SHIFTS = "shifts"  # there is a run to claim, or those named were signalled
WATCHERS = "watchers"  # the runs named have new events
POLL_SECONDS = 0.5 if settings.CHANNEL_LAYERS else 0.03
GATHER_SECONDS = 0.04  # how long news that nobody is blocked on may wait for company
REDIS_TIMEOUT = 2


class _Outbox:
    def __init__(self, layer: Any) -> None:
        self.layer = layer
        self.loop = asyncio.get_running_loop()
        self.pending: dict[str, set[UUID]] = {}
        self.due = asyncio.Event()
        self.timer: asyncio.TimerHandle | None = None

    def add(self, group: str, runs: Iterable[UUID], urgent: bool) -> None:
        self.pending.setdefault(group, set()).update(runs)
        if urgent:
            self.due.set()
        elif self.timer is None:
            self.timer = self.loop.call_later(GATHER_SECONDS, self.due.set)

    async def publish(self) -> None:
        working = True
        while True:
            await self.due.wait()
            self.due.clear()
            if self.timer:
                self.timer.cancel()
            pending, self.pending, self.timer = self.pending, {}, None
            try:
                async with asyncio.timeout(REDIS_TIMEOUT):
                    for group, runs in pending.items():
                        await self.layer.group_send(group, {"runs": [run.bytes for run in runs]})
                working = True
            except Exception as error:
                if working:
                    log.warning("Redis is not answering (%s). Polling the database until it is back.", error)
                working = False
                await asyncio.sleep(POLL_SECONDS)


_outbox: _Outbox | None = None


def send(group: str, runs: Iterable[UUID] = (), *, urgent: bool = True) -> None:
    """From any thread, without blocking. Does nothing in a process that is not `connected`."""
    if outbox := _outbox:
        outbox.loop.call_soon_threadsafe(outbox.add, group, runs, urgent)


async def _listen(layer: Any, group: str, on_hint: Callable[[list[UUID]], None]) -> None:
    while True:
        try:
            channel = await layer.new_channel()
            await layer.group_add(group, channel)
            while True:
                on_hint([UUID(bytes=run) for run in (await layer.receive(channel))["runs"]])
        except Exception as error:
            log.debug("Cannot listen for hints: %s", error)
            await asyncio.sleep(1)


@asynccontextmanager
async def connected(group: str, on_hint: Callable[[list[UUID]], None]) -> AsyncIterator[None]:
    """Send this process's hints, and hear those of one group."""
    global _outbox
    layer = get_channel_layer()
    if layer is None:
        yield
        return
    _outbox = _Outbox(layer)
    tasks = [asyncio.create_task(_outbox.publish()), asyncio.create_task(_listen(layer, group, on_hint))]
    try:
        yield
    finally:
        _outbox = None
        for task in tasks:
            task.cancel()
