"""Prompts and replies in the form that OpenTelemetry's conventions for generative AI give them."""

from contextlib import suppress
from typing import Any

import orjson

from agents.runtime import Heard

LONGEST_TEXT = 32_000  # characters in one part. A collector refuses a whole batch of spans that is too large.


def attributes(request: dict[str, Any], heard: Heard | None) -> dict[str, str]:
    found: dict[str, Any] = {"gen_ai.input.messages": [_sent(message) for message in request.get("messages", ())]}
    found["gen_ai.tool.definitions"] = [{"type": "function", **tool["function"]} for tool in request.get("tools", ())]
    if heard:
        parts = [*_text("reasoning", heard.reasoning), *_text("text", heard.text), *map(_call, heard.tool_calls)]
        reason = "tool_call" if heard.finish_reason == "tool_calls" else heard.finish_reason or "error"
        found["gen_ai.output.messages"] = [{"role": "assistant", "parts": parts, "finish_reason": reason}]
    return {name: orjson.dumps(value).decode() for name, value in found.items() if value}


def _sent(message: dict[str, Any]) -> dict[str, Any]:
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": _cut(message["content"])}]
    else:
        calls = (_call({"id": call["id"], **call["function"]}) for call in message.get("tool_calls", ()))
        parts = [*_text("text", message["content"]), *calls]
    return {"role": message["role"], "parts": parts}


def _text(type: str, content: str | None) -> list[dict[str, Any]]:
    return [{"type": type, "content": _cut(content)}] if content else []


def _call(call: dict[str, str]) -> dict[str, Any]:
    arguments: Any = _cut(call["arguments"])
    with suppress(ValueError, TypeError):  # not JSON, or nested too deep
        arguments = orjson.Fragment(orjson.dumps(orjson.loads(arguments)))
    return {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": arguments}


def _cut(text: str) -> str:
    """From the middle, as a task's prompt ends with its instruction."""
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT // 2]}\n…\n{text[-LONGEST_TEXT // 2 :]}"
