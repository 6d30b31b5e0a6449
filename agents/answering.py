"""An agent carrying out one task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from agents import gateway, guard, prompts
from agents.cards import Card
from agents.errors import Failure
from agents.language import Language
from agents.runtime import Runtime


@dataclass(frozen=True, slots=True)
class Finding:
    task: str
    agent: str
    output: str


@dataclass(frozen=True, slots=True)
class Assignment:
    input: str
    language: Language
    context: Mapping[str, object]
    findings: Sequence[Finding]  # from the tasks that this one depends on
    instruction: str


@lru_cache(maxsize=1024)
def _system_prompt(instructions: str, language: Language) -> str:
    return prompts.render("agent", instructions=instructions, language=language)


async def answer(card: Card, assignment: Assignment, runtime: Runtime) -> str:
    system = "\n\n".join(filter(None, [_system_prompt(card.instructions, assignment.language), runtime.advice]))
    task = prompts.render(
        "task",
        input=assignment.input,
        context=list(assignment.context.items()),
        findings=assignment.findings,
        instruction=assignment.instruction,
    )
    messages = [{"role": "system", "content": system}, {"role": "user", "content": task}]
    reply = await gateway.complete(card, messages, runtime)
    if reply.reasoning and not reply.text:
        raise Failure("The model sent its reasoning and no answer.")
    guard.check(reply.text)
    return reply.text
