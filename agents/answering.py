"""A prompt agent carrying out one task: one turn if its card is plain, otherwise a bounded loop of stored steps."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any
from uuid import UUID

import orjson
import pydantic

from agents import calling, citing, gateway, guard, prompts
from agents.assignments import Assignment
from agents.cards import Card, Cards
from agents.errors import Failure
from agents.gateway import Message
from agents.language import Language
from agents.memory import Notebook
from agents.runtime import Attempt, Runtime
from agents.streams import Reply
from agents.tools import toolbox
from tenants import database, scope

MAX_CALLS_A_TURN = 32


class Verdict(pydantic.BaseModel):
    accepted: bool
    critique: str = ""


async def answer(runtime: Runtime, cards: Cards, name: str, assignment: Assignment) -> str:
    card = cards[name]
    if card.tools or card.knowledge or card.memory or card.reflections or card.critic or assignment.search_everything:
        return await runtime.step("", partial(_work, runtime, cards, card, assignment))
    return await gateway.turn(runtime, "", card, _opening(card, assignment), _guarded)


@lru_cache(maxsize=1024)
def _system_prompt(instructions: str, language: Language) -> str:
    return prompts.render("agent", instructions=instructions, language=language)


def _opening(
    card: Card, assignment: Assignment, passages: Sequence[citing.Passage] = (), notes: Sequence[str] = ()
) -> list[Message]:
    task = prompts.render(
        "task",
        input=assignment.input,
        context=list(assignment.context.items()),
        findings=assignment.findings,
        instruction=assignment.instruction,
    )
    system = _system_prompt(card.instructions, assignment.language)
    if passages or notes:
        system = f"{system}\n\n{prompts.render('background', passages=passages, notes=notes)}"
    return [{"role": "system", "content": system}, *assignment.earlier_messages(), {"role": "user", "content": task}]


def _guarded(reply: Reply) -> str:
    if reply.tool_calls and not reply.text:
        raise Failure("The model called a tool that this agent may not use, or used up its turns, and gave no answer.")
    if reply.reasoning and not reply.text:
        raise Failure("The model sent its reasoning and no answer.")
    guard.check(reply.text)
    return reply.text


async def load_tools(tenant_id: UUID, card: Card, notebook: Notebook) -> dict[str, calling.Tool]:
    def load() -> dict[str, Any]:
        with scope.tenant(tenant_id):
            return toolbox.load(card.tools)

    tools: dict[str, calling.Tool] = await database.patiently(load) if card.tools else {}
    return tools | {notebook.name: notebook} if card.memory else tools


async def _work(runtime: Runtime, cards: Cards, card: Card, assignment: Assignment, attempt: Attempt) -> str:
    notebook = Notebook(runtime.tenant_id, card.name, assignment.user)

    async def look_up(attempt: Attempt) -> str:
        passages = []
        if card.knowledge or assignment.search_everything:
            collections = None if assignment.search_everything else card.knowledge
            passages = await citing.find(
                runtime.tenant_id, collections, f"{assignment.input}\n{assignment.instruction}"
            )
            attempt.tell("agent.knowledge", {"passages": passages})
        return orjson.dumps([passages, await database.patiently(notebook.read) if card.memory else []]).decode()

    passages, notes = [], []
    if card.knowledge or card.memory or assignment.search_everything:
        passages, notes = orjson.loads(await runtime.step("background", look_up))
    tools = await load_tools(runtime.tenant_id, card, notebook)
    text = await _converse(runtime, cards, card, _opening(card, assignment, passages, notes), tools, assignment.context)
    return citing.with_sources(text, passages, assignment.language)


async def _converse(
    runtime: Runtime,
    cards: Cards,
    card: Card,
    messages: list[Message],
    tools: Mapping[str, calling.Tool],
    context: Mapping[str, Any],
) -> str:
    task, refusals = messages[-1]["content"], 0
    for number in count(1):
        step, may_call = f"turn-{number}", number - refusals < card.max_turns
        last_chance = refusals >= card.reflections
        options: dict[str, Any] = {"tools": [tool.definition for tool in tools.values()]} if tools else {}
        if tools and not may_call:
            options["tool_choice"] = "none"
        keep = partial(_keep, may_call=may_call, last_chance=last_chance)
        message, critique = orjson.loads(await gateway.turn(runtime, step, card, list(messages), keep, **options))
        messages.append(message)
        for place, asked in enumerate(message.get("tool_calls", ()), 1):
            name, arguments = asked["function"]["name"], asked["function"]["arguments"]
            succeeded, said = await calling.call(runtime, f"{step}/call-{place}", tools, name, arguments, context)
            messages.append(
                {"role": "tool", "tool_call_id": asked["id"], "content": said if succeeded else f"Error: {said}"}
            )
        if "tool_calls" in message:
            continue
        if not critique and card.critic:
            critique = await _criticise(runtime, f"{step}/critic", cards, card, task, message["content"], last_chance)
        if not critique:
            return message["content"]
        refusals += 1
        message["content"] = message["content"] or "(no answer)"
        messages.append({"role": "user", "content": prompts.render("reflect", critique=critique)})
    raise AssertionError


def _keep(reply: Reply, *, may_call: bool, last_chance: bool) -> str:
    """The message, and the guard's critique if it has one.

    A refusal that ends the task is raised here, inside the turn's step, so that a retry takes the turn again.
    """
    if len(reply.tool_calls) > MAX_CALLS_A_TURN:
        raise Failure(
            f"The model asked for {len(reply.tool_calls)} tool calls at once. The limit is {MAX_CALLS_A_TURN}."
        )
    if reply.tool_calls and may_call:
        return orjson.dumps([reply.message(), ""]).decode()
    critique = ""
    try:
        if reply.tool_calls:
            raise Failure("The agent used up its turns with tools and gave no answer. Raise the card's max turns.")
        _guarded(reply)
    except Failure as refusal:
        if last_chance:
            raise
        critique = str(refusal)
    return orjson.dumps([{"role": "assistant", "content": reply.text}, critique]).decode()


async def _criticise(
    runtime: Runtime, step: str, cards: Cards, card: Card, task: str, text: str, last_chance: bool
) -> str:
    if card.critic not in cards:
        raise Failure(f"The critic {card.critic!r} is not an enabled agent.")
    prompt = prompts.render("critic", task=task, answer=text)
    verdict = await gateway.structured(runtime, step, cards[card.critic], prompt, Verdict)
    critique = "" if verdict.accepted else verdict.critique or "The critic gave no reason."
    if critique and last_chance:
        raise Failure(f"The critic {card.critic} refused the answer: {critique}")
    return critique
