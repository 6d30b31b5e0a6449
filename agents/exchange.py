"""One request to a model server, and its streamed reply."""

import re
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import openai
import orjson

from agents import providers
from agents.errors import Failure, Pause
from agents.language import HAN
from agents.providers import ProviderFault
from agents.runtime import Attempt, Demand, Grant, Spend
from agents.streams import BYTES_A_TOKEN, Collector, Reply
from agents.supply import Endpoint

MAX_REPLY_BYTES = 4_000_000
SMALLEST_WINDOW = 500  # a count below this is not where a window ended
SHORTER = "Your last reply was cut off for its length. Give a complete reply that is much shorter."

# Parameters that a call can do without, and the words by which servers refuse each.
OPTIONAL = {
    "stream_options": "stream_options|include_usage",
    "response_format": "response_format|json_schema|grammar",
    "temperature": "temperature",
    "tool_choice": "tool_choice",
    "max_tokens": "max_tokens|in the completion",
    "max_completion_tokens": "max_completion_tokens|max_tokens|in the completion",
}
_refused: dict[tuple[Endpoint, str], set[str]] = defaultdict(set)
_countable = re.compile(f"[{HAN}]{{1,2}}|[^\\s{HAN}]+")


async def send(body: dict[str, Any], attempt: Attempt, show: Callable[..., None]) -> Reply:
    """Record what the call cost, even if it fails or is cancelled part-way."""
    demand, grant = attempt.demand, attempt.grant
    assert demand
    if (window := demand.endpoint.context_window) and demand.input_tokens > window:
        _check_fits(body, window, "The model's window is {seen:,} tokens")
    body = body | {"model": demand.model, "stream": True, "stream_options": {"include_usage": True}}
    reply, began = Collector(show), time.monotonic()
    try:
        stream, capped = await _open(demand, body, grant)
        # A server that took the cap gets some slack, as bytes are only a guess at tokens.
        most = min(MAX_REPLY_BYTES, grant.output_tokens * (BYTES_A_TOKEN + 2 * capped)) if grant else MAX_REPLY_BYTES
        async with stream:
            await _read(stream, reply, most)
        result = reply.reply()
    except openai.OpenAIError as error:
        raise providers.explain(demand.endpoint, error) from None
    except (ValueError, TypeError, AttributeError) as error:
        raise ProviderFault(f"The model server's reply is not in the OpenAI protocol: {error}") from None
    finally:
        if reply.size or reply.read or reply.written:
            attempt.record(_spend(demand, reply, time.monotonic() - began))
    _check_finish(reply, attempt)
    if SMALLEST_WINDOW <= reply.read < demand.input_tokens:
        _check_fits(body, reply.read, "The model server read only {seen:,} tokens and left out the rest")
    return result


async def _open(demand: Demand, body: dict[str, Any], grant: Grant | None) -> tuple[openai.AsyncStream[object], bool]:
    """Send the request, again without any parameter that the server turns out to refuse."""
    refused = _refused[demand.endpoint, demand.model]
    while True:
        cap = (
            {"max_completion_tokens" if "max_tokens" in refused else "max_tokens": grant.output_tokens} if grant else {}
        )
        sent = {name: value for name, value in (body | cap).items() if name not in refused}
        try:
            # `post` with plain dicts takes a third less CPU than `chat.completions.create`.
            stream = await providers.client(demand.endpoint).post(
                "/chat/completions",
                content=orjson.dumps(sent),
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            return stream, bool(cap.keys() & sent.keys())
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            complaint = f"{error.param} {providers.said_by(error)}"
            blamed = {name for name, words in OPTIONAL.items() if name in sent and re.search(words, complaint)}
            if not blamed:
                raise
            refused |= blamed


async def _read(stream: openai.AsyncStream[object], reply: Collector, most_bytes: int) -> None:
    if stream.response.headers.get("content-type", "").startswith("application/json"):  # it cannot stream
        whole = bytearray()
        async for piece in stream.response.aiter_bytes():
            whole += piece
            if len(whole) > 2 * MAX_REPLY_BYTES:
                raise ValueError("it is too large")
        reply.add(orjson.loads(whole))
        return
    async for chunk in stream:
        reply.add(chunk)
        if reply.size > most_bytes:
            reply.finish_reason = "length"
            return


def _spend(demand: Demand, reply: Collector, seconds: float) -> Spend:
    sent, cached, written = reply.read, min(reply.cached, reply.read), reply.written
    if estimated := not (sent or written):
        sent, written = demand.input_tokens * 3 // BYTES_A_TOKEN, reply.size // BYTES_A_TOKEN + 1
    cost = demand.price(sent, cached, written) if demand.price else None
    return Spend(demand.endpoint.name, demand.model, sent, cached, written, estimated, cost, seconds)


def _check_finish(reply: Collector, attempt: Attempt) -> None:
    reason, grant = reply.finish_reason, attempt.grant
    if reason is None:
        raise ProviderFault("The model's reply broke off before its end.")
    if reason == "length" and grant and grant.last_of:
        raise Pause(f"The {grant.last_of} ran out in the middle of a reply. Raise it.", reason="budget")
    if reason == "length" and grant and grant.output_tokens <= max(reply.size // BYTES_A_TOKEN, reply.written):
        message = f"The model's reply was cut off at the {grant.output_tokens:,} tokens reserved for it."
        raise Failure(message, tries=providers.TRIES, wait=0)
    if reason == "length":
        # Each retry must differ from the request before it, or it would be cut in the same place.
        firmer = f"{attempt.advice} Shorter still." if attempt.advice.startswith(SHORTER) else SHORTER
        message = "The model's reply was cut off at its length limit. Ask for less, or use a larger model."
        raise Failure(message, tries=providers.TRIES, wait=0, advice=firmer)
    if reason == "content_filter":
        raise Failure("The model's provider withheld the reply (content filter).")


def _check_fits(body: dict[str, Any], seen: int, what: str) -> None:
    """A prompt has at least as many tokens as words, so this never refuses one that fits."""
    words = sum(_countable.subn("", message.get("content") or "")[1] for message in body["messages"])
    if words > seen:
        advice = "Shorten the input or the outputs that this task reads, or use a model with a larger window."
        raise Failure(f"{what.format(seen=seen)}, and the prompt has at least {words:,}. {advice}")
