"""One request to a model server, and its streamed reply."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any
from uuid import UUID

import aiohttp
import openai
import orjson

from agents import caps, providers
from agents.errors import Failure, Kind, Pause
from agents.language import HAN
from agents.providers import ProviderFault
from agents.runtime import Attempt, Demand, Grant, Spend
from agents.streams import Collector, Reply
from agents.supply import Endpoint

MAX_REPLY_BYTES = 4_000_000
SMALLEST_WINDOW = 500  # a count below this is not where a window ended
SHORTER = "Your last reply was cut off for its length. Give a complete reply that is much shorter."
# Servers' own words for a reply that is not whole.
CUT_SHORT = ("length", "model_length", "max_tokens", "MAX_TOKENS", "model_context_window_exceeded")
BROKEN_OFF = (None, "error", "abort", "aborted", "cancelled", "insufficient_system_resource", "network_error")

# Parameters that a call can do without, and the words by which servers refuse each.
OPTIONAL = {
    "stream_options": "stream_options|include_usage",
    "response_format": "response_format|json_schema|grammar",
    "temperature": "temperature",
    "tool_choice": "tool_choice",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_completion_tokens|max_tokens",
}
TOOLS = {"tools": r"\btools?\b|function.?call"}
# By tenant too: what a server says to one tenant's odd request must not change what the others send.
_refused: dict[tuple[UUID, Endpoint, str], frozenset[str]] = {}
_longest_replies: dict[tuple[UUID, Endpoint, str], int] = {}
_countable = re.compile(f"[{HAN}]{{1,2}}|[^\\s{HAN}]+")


async def send(
    tenant_id: UUID, body: dict[str, Any], attempt: Attempt, show: Callable[..., None], tools_optional: bool
) -> Reply:
    """Record what the call cost, even if it fails or is cancelled part-way."""
    demand, grant = attempt.demand, attempt.grant
    assert demand
    if (window := demand.endpoint.context_window) and demand.input_tokens > window:
        _check_fits(body, window, "The model's window is {seen:,} tokens")
    body = body | {"model": demand.model, "stream": True, "stream_options": {"include_usage": True}}
    reply, began, chargeable = Collector(show), time.monotonic(), False
    try:
        stream, sent = await _open(tenant_id, demand, body, attempt, OPTIONAL | TOOLS if tools_optional else OPTIONAL)
        chargeable = True
        async with stream, aclosing(providers.client(demand.endpoint).chunks(stream)) as chunks:
            await _read(chunks, reply, grant)
        result = reply.reply()
    except asyncio.CancelledError:  # a server that has not answered yet is at work on the prompt all the same
        chargeable = True
        raise
    except openai.OpenAIError as error:
        raise providers.explain(demand.endpoint, error) from None
    except (ValueError, TypeError, AttributeError) as error:
        raise ProviderFault(f"The model server's reply is not in the OpenAI protocol: {error}") from None
    finally:
        if chargeable:
            attempt.record(_spend(demand, reply, time.monotonic() - began))
            attempt.heard = reply.heard()
    _check_finish(reply, attempt, sent)
    if SMALLEST_WINDOW <= reply.read < demand.input_tokens:
        _check_fits(body, reply.read, "The model server read only {seen:,} tokens and left out the rest")
    return replace(result, without_tools=True) if "tools" in body and "tools" not in sent else result


async def _open(
    tenant_id: UUID, demand: Demand, body: dict[str, Any], attempt: Attempt, optional: dict[str, str]
) -> tuple[aiohttp.ClientResponse, dict[str, Any]]:
    """Send the request, again without any parameter that the server turns out to refuse. Also gives what was sent."""
    key, grant = (tenant_id, demand.endpoint, demand.model), attempt.grant
    refused = known = _refused.get(key, frozenset())
    cap, longest = min(grant.output_tokens, _longest_replies.get(key, grant.output_tokens)) if grant else 0, 0
    while True:
        sent = body
        if grant:
            sent = body | {"max_completion_tokens" if "max_tokens" in refused else "max_tokens": cap}
        if refused:
            left_out = refused & optional.keys()
            left_out |= {"tool_choice"} if "tools" in left_out else set()
            sent = {name: value for name, value in sent.items() if name not in left_out}
        try:
            attempt.request = orjson.dumps(sent)
            stream = await providers.client(demand.endpoint).open_chat(attempt.request)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            complaint = f"{error.param} {providers.said_by(error)}"
            if cap and caps.is_too_large(complaint):
                if not (lower := caps.lowered(cap, complaint)):
                    raise
                cap, longest = lower, lower if caps.is_the_models_limit(complaint) else longest
                continue
            blamed = {name for name, words in optional.items() if name in sent and re.search(words, complaint)}
            if not blamed:
                raise
            refused |= blamed
        else:
            if refused is not known:  # only now is it certain that those were to blame
                _refused[key] = refused
            if longest:
                _longest_replies[key] = longest
            return stream, sent


async def _read(chunks: AsyncIterator[Any], reply: Collector, grant: Grant | None) -> None:
    """The stream is cut at the reservation, since some servers refuse a cap and others ignore it."""
    async for chunk in chunks:
        reply.add(chunk)
        if reply.size > MAX_REPLY_BYTES or (
            grant and not reply.finish_reason and reply.guessed_tokens > grant.output_tokens
        ):
            reply.finish_reason = "length"
            return


def _spend(demand: Demand, reply: Collector, seconds: float) -> Spend:
    if reply.read or reply.written:
        return demand.spend(reply.read, min(reply.cached, reply.read), reply.written, seconds)
    return demand.guess(reply.guessed_tokens, seconds)


def _reached(reply: Collector, grant: Grant, sent: dict[str, Any]) -> bool:
    """Whether the reservation is what ended a reply. A server's count may be a little short, and a guess much more."""
    share = 1.0
    if sent.get("max_tokens", sent.get("max_completion_tokens")) == grant.output_tokens:
        share = 0.95 if reply.written else 0.5
    return max(reply.guessed_tokens, reply.written) >= share * grant.output_tokens


def _check_finish(reply: Collector, attempt: Attempt, sent: dict[str, Any]) -> None:
    reason, grant = "length" if reply.finish_reason in CUT_SHORT else reply.finish_reason, attempt.grant
    if reason in BROKEN_OFF:
        raise ProviderFault("The model's reply broke off before its end.")
    if reason == "length" and grant and _reached(reply, grant, sent):
        if grant.if_cut:
            raise Pause(grant.if_cut, reason="budget")
        message = f"The model's reply was cut off at the {grant.output_tokens:,} tokens reserved for it."
        raise Failure(message, tries=providers.TRIES, wait=0, kind=Kind.CUT)
    if reason == "length":
        # Each retry must differ from the request before it, or it would be cut in the same place.
        firmer = f"{attempt.advice} Shorter still." if attempt.advice.startswith(SHORTER) else SHORTER
        message = "The model's reply was cut off at its length limit. Ask for less, or use a larger model."
        raise Failure(message, tries=providers.TRIES, wait=0, advice=firmer, kind=Kind.REFUSED)
    if reason in ("content_filter", "sensitive"):
        raise Failure("The model's provider withheld the reply (content filter).")


def _check_fits(body: dict[str, Any], seen: int, what: str) -> None:
    """A prompt has at least as many tokens as words, so this never refuses one that fits."""
    words = sum(_countable.subn("", message.get("content") or "")[1] for message in body["messages"])
    if words > seen:
        advice = "Shorten the input or the outputs that this task reads, or use a model with a larger window."
        raise Failure(f"{what.format(seen=seen)}, and the prompt has at least {words:,}. {advice}")
