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
        self._written = ""  # since the agent last began afresh
        self._sent = ""  # since the last break

    def of_event(self, event: dict[str, Any]) -> dict[str, str]:
        data = event["data"]
        match event["type"]:
            case "message.delta" if self._live:
                if data["restart"] or data["attempt"] != self._attempt:
                    self._written = ""
                self._attempt = data["attempt"]
                self._written += data["text"]
                return {} if self._sent.startswith(self._written) else self._bring_to(self._written)
            case "thinking" if not self._live:
                return {"reasoning_content": f"{data['text']}\n"}
            case "tool.call" if not self._live:
                return {"reasoning_content": f"{event['task']}: started ({data['agent']})\n"}
            case "tool.result" if not self._live:
                return {"reasoning_content": f"{event['task']}: {data['status']}\n"}
        return {}

    def rest_of(self, text: str) -> dict[str, str]:
        """What the client still lacks of the final text."""
        self._sent = self._sent.lstrip()
        if not text.startswith(self._sent) and not text.removeprefix(self._sent.rstrip())[:1].strip():
            self._sent = self._sent.rstrip()  # a stored reply has lost the spaces around it
        return self._bring_to(text)

    def _bring_to(self, text: str) -> dict[str, str]:
        if not text or text == self._sent:
            return {}
        sent, self._sent = self._sent, text
        return {"content": text.removeprefix(sent) if text.startswith(sent) else f"\n\n{text}"}
