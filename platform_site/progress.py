"""A run's events, as a terminal shows them."""

import re
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from orchestration.models import TaskStatus

TAIL = 200
SIGNS_OF_WORK = ("tool.call", "message.delta", "approval.requested")
_control = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A model's text must not be able to send the terminal commands."""
    return _control.sub("", text)


class Progress:
    """A line for each thing that happens, on standard error. A terminal also shows what each task is writing."""

    def __init__(self) -> None:
        self.cursor = 0
        self._writing: dict[str, str] = {}
        self._causes: list[str] = []  # held until the run goes on: one that ends gives them itself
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
        while self._causes and event["type"] in SIGNS_OF_WORK:
            self._say(self._causes.pop(0), "red")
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
            case "agent.tool":
                self._say(f"{task}: called {data['tool']}" if data["ok"] else f"{task}: {data['result']}", "dim")
            case "approval.requested":
                self._writing.pop(task, None)
            case "approval.decided":
                by = "" if data["status"] == "expired" else f" by {data['by']}"
                self._say(f"{data['title']}: {data['status']}{by}", "dim")
            case "budget.warning":
                self._say(data["text"], "yellow")
            case "tool.result":
                self._writing.pop(task, None)
                style = "green" if data["status"] == TaskStatus.SUCCEEDED else "red"
                self._say(f"{task}: {data['status']}", style)
                if data["error"]:
                    self._causes.append(f"{task}: {data['error']}")

    def _say(self, line: str, style: str) -> None:
        self.live.console.print(Text(printable(line), style))
