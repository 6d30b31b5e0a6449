"""Putting a reply together from its chunks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from agents import replies
from agents.runtime import Heard
from tenants.text import clean, storable

BYTES_A_TOKEN = 4
REASONING_TEXT = ("reasoning_content", "reasoning")


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    tool_calls: list[dict[str, Any]]
    thoughts: dict[str, Any]  # the provider's reasoning fields, which some insist on getting back in a tool loop
    without_tools: bool = False  # the server refused them, so the request went again without
    cached_as: str = ""  # its digest in the cache, if its card has one

    @property
    def reasoning(self) -> str:
        return next(filter(None, map(self.thoughts.get, REASONING_TEXT)), "")

    def message(self) -> dict[str, Any]:
        if self.tool_calls:
            return {"role": "assistant", "content": self.text or None, "tool_calls": self.tool_calls, **self.thoughts}
        return {"role": "assistant", "content": self.text}

    def from_cache(self) -> Heard:
        calls = [{"id": str(call["id"]), **call["function"]} for call in self.tool_calls]
        return Heard(self.text, self.reasoning, calls, "tool_calls" if calls else "stop", cached=True)


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 10**9 else 0


def _begins_another(call: dict[str, Any], id: Any, function: dict[str, Any]) -> bool:
    """Some servers give every call index 0, with no id or with the same one. Some repeat the name in every piece."""
    if id and call["id"] and id != call["id"]:
        return True
    if not (name := function.get("name")) or not call["name"]:
        return False
    if name != call["name"]:
        return True
    whole = "".join(call["parts"]).strip()
    is_closed = any(end - start == len(whole) for _, start, end in replies.json_values(whole))
    return is_closed and (not id or bool(function.get("arguments")))


class Collector:
    def __init__(self, show: Callable[..., None]) -> None:
        self.finish_reason: str | None = None
        self.read = self.cached = self.written = 0  # tokens, if the server reports them
        self.size = 0  # in bytes
        self._pieces = 0
        self._answer = replies.LiveAnswer(show)
        self._thoughts: dict[str, list[Any]] = {}
        self._calls: list[dict[str, Any]] = []
        self._open_calls: dict[Any, dict[str, Any]] = {}

    @property
    def guessed_tokens(self) -> int:
        """Pieces of about a token's size are tokens, which is how most servers stream."""
        return self._pieces if 2 * self._pieces <= self.size <= 6 * self._pieces else self.size // BYTES_A_TOKEN + 1

    def add(self, chunk: Any) -> None:
        if usage := chunk.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get(
                "cached_tokens", usage.get("prompt_cache_hit_tokens")
            )
            counts = usage.get("prompt_tokens"), cached, usage.get("completion_tokens")
            self.read, self.cached, self.written = map(_count, counts)
        for choice in chunk.get("choices") or ():
            part = choice.get("delta") or choice.get("message") or {}
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            if text := part.get("content"):
                self._answer.add(self._counted(text))
            for name in REASONING_TEXT:
                if (thought := part.get(name)) is not None:
                    self._thoughts.setdefault(name, []).append(self._counted(thought))
            if details := part.get("reasoning_details"):
                self._thoughts.setdefault("reasoning_details", []).extend(details)
                if not any(map(part.get, REASONING_TEXT)):  # otherwise they repeat text that was counted
                    self._counted("".join(str(each.get("text") or "") for each in details))
            for call in part.get("tool_calls") or ():
                self._add_call(call)

    def _counted(self, text: str) -> str:
        self._pieces += bool(text)
        self.size += len(text) if text.isascii() else len(text.encode(errors="replace"))
        return text

    def _add_call(self, piece: dict[str, Any]) -> None:
        function, call = piece.get("function") or {}, self._open_calls.get(piece.get("index"))
        if call is None or _begins_another(call, piece.get("id"), function):
            call = self._open_calls[piece.get("index")] = {"id": piece.get("id"), "name": "", "parts": [], "more": {}}
            self._calls.append(call)
            self.size += 10 * BYTES_A_TOKEN
        call["id"], call["name"] = call["id"] or piece.get("id"), function.get("name") or call["name"]
        if (arguments := function.get("arguments")) not in (None, ""):
            call["parts"].append(
                self._counted(arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode())
            )
        if "extra_content" in piece:
            call["more"]["extra_content"] = piece["extra_content"]

    def heard(self) -> Heard:
        calls = [
            {"id": str(call["id"] or ""), "name": str(call["name"]), "arguments": "".join(call["parts"])}
            for call in self._calls
        ]
        reasoning = next(filter(None, ("".join(self._thoughts.get(name, ())) for name in REASONING_TEXT)), "")
        reason = clean(str(self.finish_reason)) if self.finish_reason else None
        return Heard(clean(self._answer.raw), clean(reasoning), storable(calls), reason)

    def reply(self) -> Reply:
        ids = [call["id"] for call in self._calls]
        calls = [
            {
                "id": call["id"] if call["id"] and ids.count(call["id"]) == 1 else f"call{number:05}",
                "type": "function",
                "function": {"name": str(call["name"]), "arguments": "".join(call["parts"]) or "{}"},
                **call["more"],
            }
            for number, call in enumerate(self._calls, 1)
        ]
        thoughts = {name: "".join(parts) if name in REASONING_TEXT else parts for name, parts in self._thoughts.items()}
        return Reply(clean(replies.without_reasoning(self._answer.raw)).strip(), storable(calls), storable(thoughts))
