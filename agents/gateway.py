"""One exchange with a model. Every call that Tutti makes goes through `complete`."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import openai
import orjson

from agents import providers, replies
from agents.cards import Card
from agents.errors import Failure
from agents.runtime import Runtime, Spend
from tenants.text import clean

MAX_REPLY_CHARACTERS = 4_000_000
SHORTER = "Your last reply was cut off for its length. Give a complete reply that is much shorter."

Message = dict[str, Any]
Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    reasoning: str


class _Collector:
    """Puts a reply together from its chunks."""

    def __init__(self, runtime: Runtime) -> None:
        self.answer = replies.LiveAnswer(runtime.stream)
        self.reasoning: list[str] = []
        self.finish_reason: str | None = None
        self.usage: dict[str, Any] = {}
        self.characters = 0

    def add(self, chunk: Any) -> None:
        self.usage = chunk.get("usage") or self.usage
        for choice in chunk.get("choices") or ():
            part = choice.get("delta") or choice.get("message") or {}
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            if text := part.get("content"):
                self.characters += len(text)
                self.answer.add(text)
            if thought := part.get("reasoning_content") or part.get("reasoning"):
                self.characters += len(thought)
                self.reasoning.append(thought)
        if self.characters > MAX_REPLY_CHARACTERS:
            raise Failure(f"The model's reply passed the limit of {MAX_REPLY_CHARACTERS:,} characters.", advice=SHORTER)

    def spend(self, model: str, request: bytes, seconds: float) -> Spend:
        counts = self.usage.get("prompt_tokens"), self.usage.get("completion_tokens")
        if isinstance(counts[0], int) and isinstance(counts[1], int):
            return Spend(model, counts[0], counts[1], False, seconds)
        return Spend(model, len(request) // 4 + 1, self.characters // 4 + 1, True, seconds)


async def complete(card: Card, messages: list[Message], runtime: Runtime, **options: Any) -> Reply:
    """Stream one reply to the runtime and record what it cost, even if it fails or is cancelled part-way."""
    endpoint = providers.platform()
    model = card.model or await providers.default_model(endpoint)
    body = {"model": model, "messages": messages, "stream": True, "stream_options": {"include_usage": True}, **options}
    if card.temperature is not None:
        body["temperature"] = card.temperature
    request, reply, began = orjson.dumps(body), _Collector(runtime), time.monotonic()
    try:
        # `post` with plain dicts takes a third less CPU than `chat.completions.create`.
        stream = await providers.client(endpoint).post(
            "/chat/completions", content=request, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
        )
        async with stream:
            if stream.response.headers.get("content-type", "").startswith("application/json"):  # it cannot stream
                reply.add(orjson.loads(await stream.response.aread()))
            else:
                async for chunk in stream:
                    reply.add(chunk)
    except openai.OpenAIError as error:
        raise endpoint.explain(error) from None
    except (ValueError, TypeError, AttributeError) as error:
        raise Failure(f"The model server's reply is not in the OpenAI protocol: {error}", retry=True) from None
    finally:
        if reply.characters or reply.usage:
            runtime.record(reply.spend(model, request, time.monotonic() - began))
    _check_finish(reply.finish_reason, runtime.advice)
    return Reply(clean(replies.without_reasoning(reply.answer.raw)).strip(), clean("".join(reply.reasoning)))


def _check_finish(reason: str | None, advice: str) -> None:
    if reason is None:
        raise Failure("The model's reply broke off before its end.", retry=True)
    if reason == "length":
        # Each retry must differ from the request before it, or it would be cut in the same place.
        firmer = f"{advice} Shorter still." if advice.startswith(SHORTER) else SHORTER
        message = "The model's reply was cut off at its length limit. Ask for less, or use a larger model."
        raise Failure(message, retry=True, wait=0, advice=firmer)
    if reason == "content_filter":
        raise Failure("The model's provider withheld the reply (content filter).")


async def structured(
    card: Card, messages: list[Message], runtime: Runtime, schema: dict[str, Any], validate: Callable[[Any], Value]
) -> Value:
    shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    reply = await complete(card, messages, runtime, response_format=shape)
    try:
        # Some servers file the whole reply under reasoning. It counts only if it has the shape asked for.
        return replies.find_json(reply.text or reply.reasoning, validate)
    except ValueError as error:
        raise Failure(f"The model's reply does not have the expected form. {error}") from None
