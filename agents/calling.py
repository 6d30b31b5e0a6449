"""One tool call, as stored steps: checked, approved if need be, and sent no more often than is safe."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple, Protocol
from uuid import UUID

import orjson

from agents.errors import Failure
from agents.runtime import Attempt, Question, Runtime
from agents.tools import toolbox
from agents.tools.errors import BadArguments, CallFailed, OutcomeUnknown
from tenants import database, scope
from tenants.text import storable

SHOWN_CHARACTERS = 2000
REPEAT = "repeat"  # a kind of gate of its own, so that a policy which approves tool calls on time-out does not cover it


class Tool(Protocol):
    @property
    def idempotent(self) -> bool: ...

    @property
    def definition(self) -> dict[str, Any]: ...

    def prepare(self, arguments: dict[str, Any], context: Mapping[str, Any]) -> dict[str, Any]: ...

    def needs_approval(self, arguments: Mapping[str, Any]) -> bool: ...

    async def call(self, arguments: dict[str, Any], key: str) -> str: ...


class NotDone(Exception):
    """The call gave no result. The message is for the agent that made it."""


class MayHaveRun(NotDone):
    pass


class Outcome(NamedTuple):
    ok: bool
    said: str  # the result, or what to tell the agent instead
    may_have_run: bool = False


async def load(tenant_id: UUID, names: Sequence[str]) -> dict[str, Tool]:
    """The usable tools among those named."""

    def read() -> dict[str, Any]:
        with scope.tenant(tenant_id):
            return toolbox.load(names)

    return await database.patiently(read) if names else {}


async def call(
    runtime: Runtime, step: str, tools: Mapping[str, Tool], name: str, arguments: Any, context: Mapping[str, Any]
) -> Outcome:
    """`tools` is the card's allow list."""

    async def body(attempt: Attempt) -> str:
        sent = arguments
        try:
            if name not in tools:
                raise NotDone(f"You may not use {name!r}. Your tools: {', '.join(tools) or 'none'}.")
            sent, remark = await _approved(runtime, step, name, tools[name], arguments, context)
            outcome = Outcome(True, await _send(runtime, step, name, tools[name], sent) + remark)
        except (NotDone, BadArguments) as error:
            outcome = Outcome(False, str(error), isinstance(error, MayHaveRun))
        told = {"tool": name, "arguments": sent, "ok": outcome.ok, "result": outcome.said[:SHOWN_CHARACTERS]}
        attempt.tell("agent.tool", told)
        return orjson.dumps(storable(list(outcome))).decode()

    return Outcome(*orjson.loads(await runtime.step(step, body)))


async def _approved(
    runtime: Runtime, step: str, name: str, tool: Tool, arguments: Any, context: Mapping[str, Any]
) -> tuple[dict[str, Any], str]:
    """The exact arguments to send, and a remark for the agent if a person changed them."""
    try:
        arguments = storable(orjson.loads(arguments) if isinstance(arguments, str) else arguments)
    except ValueError as error:
        raise BadArguments(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise BadArguments("The arguments must be a JSON object.")
    exact = tool.prepare(arguments, context)
    if not tool.needs_approval(exact):
        return exact, ""
    schema = tool.definition["function"]["parameters"] | {"additionalProperties": False}
    proposal = {key: value for key, value in exact.items() if key in schema.get("properties", {})}
    question = Question("tool", f"Call {name}", {"tool": name, "arguments": exact}, schema, proposal)
    decision = await runtime.decide(f"{step}/approval", question)
    if not decision.approved:
        raise NotDone(f"The call was not made. {decision.refusal}")
    if decision.answer == proposal:
        return exact, ""
    edited = tool.prepare(exact | decision.answer, context)
    return edited, f"\n\nA person changed the arguments before the call, to: {orjson.dumps(decision.answer).decode()}"


async def _send(runtime: Runtime, step: str, name: str, tool: Tool, arguments: dict[str, Any]) -> str:
    for number in count(1):
        body = partial(_send_once, tool, arguments, runtime.key(step))
        kind, said = orjson.loads(await runtime.step(f"{step}/send-{number}", body))
        if kind == "result":
            return said
        if kind == "error":
            raise NotDone(said)
        title = f"{name} may or may not have run. Check, then approve to send it again or reject to leave it."
        content = {"tool": name, "arguments": arguments, "what_happened": said, "key": runtime.key(step)}
        decision = await runtime.decide(f"{step}/repeat-{number}", Question(REPEAT, title, content))
        if not decision.approved:
            raise MayHaveRun(f"No answer came, and the call may have run. It was not sent again. {decision.refusal}")
    raise AssertionError


async def _send_once(tool: Tool, arguments: dict[str, Any], key: str, attempt: Attempt) -> str:
    try:
        if attempt.number > 1 and not tool.idempotent:
            raise OutcomeUnknown("The worker stopped while the call was in flight.")
        outcome = "result", await tool.call(arguments, key)
    except OutcomeUnknown as error:
        if tool.idempotent:
            raise Failure(str(error), tries=3) from None
        outcome = "unknown", str(error)
    except CallFailed as error:
        outcome = "error", str(error)
    return orjson.dumps(storable(outcome)).decode()
