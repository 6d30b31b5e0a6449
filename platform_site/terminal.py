"""Attending one run from a terminal: showing its progress, and working on it here if no worker is running."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from uuid import UUID

import uvloop
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from orchestration import watcher
from orchestration.engine import leases
from orchestration.engine.shifts import Shift
from orchestration.models import SETTLED, TaskStatus
from platform_site import parts
from platform_site.supervisor import Supervisor
from tenants import database

TAIL = 200
Meanwhile = Callable[[asyncio.Task[None]], Awaitable[None]]
_control = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A model's text must not be able to send the terminal commands."""
    return _control.sub("", text)


class Progress:
    """A line for each thing that happens, on standard error. A terminal also shows what each task is writing."""

    def __init__(self) -> None:
        self.cursor = 0
        self._writing: dict[str, str] = {}
        self._spinner = Spinner("dots")
        self.live = Live(console=Console(stderr=True, soft_wrap=True), transient=True, get_renderable=self._table)

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 1))
        for task, tail in list(self._writing.items()):
            room = max(self.live.console.width - len(task) - 6, 10)
            shown = Text(" ".join(printable(tail).split())[-room:], "dim", no_wrap=True)
            table.add_row(self._spinner, Text(printable(task), "bold"), shown)
        return table

    def show(self, event: dict[str, Any]) -> None:
        self.cursor, task, data = event["seq"], event["task"], event["data"]
        match event["type"]:
            case "thinking":
                self._say(data["text"] + " Planning…" * (data.get("workflow") == "orchestrate"), "dim")
            case "tool.call":
                self._writing[task] = ""
                self._say(f"{task}: started ({data['agent']})", "dim")
            case "message.delta":
                self._writing[task] = (("" if data["restart"] else self._writing.get(task, "")) + data["text"])[-TAIL:]
            case "task.retry":
                self._say(f"{task or data['agent']}: trying again. {data['error']}", "yellow")
            case "tool.result":
                self._writing.pop(task, None)
                style = "green" if data["status"] == TaskStatus.SUCCEEDED else "red"
                self._say(f"{task}: {data['status']}. {data['error'] or ''}".strip(" ."), style)

    def _say(self, line: str, style: str) -> None:
        self.live.console.print(Text(printable(line), style))


def attend(supervisor: Supervisor, tenant_id: UUID, run_id: UUID) -> None:
    """Return once the run has ended, waits or is paused."""
    progress = Progress()
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        if leases.serving().exists() and runner.run(_watch(tenant_id, run_id, progress, _while_others_work)):
            return
        parts.provide_model(supervisor)
        runner.run(_watch(tenant_id, run_id, progress, partial(_work_here, run_id)))


async def _watch(tenant_id: UUID, run_id: UUID, progress: Progress, meanwhile: Meanwhile) -> bool:
    """Show events for as long as `meanwhile` lasts, and say whether the run settled."""

    async def show() -> None:
        async for page in watcher.follow(tenant_id, run_id, progress.cursor, until=SETTLED):
            for event in page:
                progress.show(event)

    async with watcher.watcher.running(with_hints=False):
        showing = asyncio.create_task(show())
        with progress.live:
            await meanwhile(showing)
        if showing.cancel():
            return False
        await showing
        return True


async def _while_others_work(showing: asyncio.Task[None]) -> None:
    while not showing.done() and await database.shared.call(leases.serving().exists):
        await asyncio.wait([showing], timeout=1)


async def _work_here(run_id: UUID, showing: asyncio.Task[None]) -> None:
    """On this run alone: others in the queue were meant for workers with their own settings."""
    while not showing.done():
        await Shift(showing.done, only=run_id).work()
