"""A run's events as a chat completion's deltas.

A chat client cannot take text back. So text is passed on as it is written only if it is to be the run's output, and
never if a gate or a critic has yet to pass it. Other runs report their progress as reasoning, and then their output.
"""

from typing import Any
from uuid import UUID

from agents import cards
from orchestration.models import Run
from tenants import scope


def writes_its_output(tenant_id: UUID, run_id: UUID) -> bool:
    with scope.tenant(tenant_id):
        plan, options, roster = Run.objects.values_list("plan", "options", "roster").get(pk=run_id)
        if not plan or len(plan) > 1 or options["approval"] or options["merge"] == "synthesize":
            return False
        card = cards.of_roster(tenant_id, roster).frozen.get(plan[0]["agent"])
    return not (card and card.critic)


class Deltas:
    def __init__(self, live: bool) -> None:
        self._live = live
        self._attempt = 0
        self._passage: list[str] = []  # what has been sent since the agent last began afresh
        self._owes_a_break = False

    def of_event(self, event: dict[str, Any]) -> dict[str, str]:
        data = event["data"]
        match event["type"]:
            case "message.delta" if self._live:
                if data["restart"] or data["attempt"] != self._attempt:
                    self._begin_afresh()
                self._attempt = data["attempt"]
                return self._content(data["text"])
            case "thinking" if not self._live:
                return {"reasoning_content": f"{data['text']}\n"}
            case "tool.call" if not self._live:
                return {"reasoning_content": f"{event['task']}: started ({data['agent']})\n"}
            case "tool.result" if not self._live:
                return {"reasoning_content": f"{event['task']}: {data['status']}\n"}
        return {}

    def rest_of(self, text: str) -> dict[str, str]:
        """What the client still lacks of the final text."""
        sent = "".join(self._passage).lstrip()
        if not text.startswith(sent) and not text.removeprefix(sent.rstrip())[:1].strip():
            sent = sent.rstrip()  # a stored reply has lost the spaces around it
        if text.startswith(sent):
            return self._content(text.removeprefix(sent))
        self._begin_afresh()
        return self._content(text)

    def _begin_afresh(self) -> None:
        self._owes_a_break |= bool(self._passage)
        self._passage = []

    def _content(self, text: str) -> dict[str, str]:
        if not text:
            return {}
        self._passage.append(text)
        gap, self._owes_a_break = "\n\n" * self._owes_a_break, False
        return {"content": gap + text}
