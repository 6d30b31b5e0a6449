"""Reading what models write: the answer without the reasoning, and JSON inside prose."""

import heapq
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from tenants import contracts
from tenants.errors import Invalid

OPEN, CLOSE = "<think>", "</think>"
MAX_FALSE_STARTS = 200  # each costs a pass over the text
MOST_VALUES = 10_000
MOST_TRIED = 200  # the longest of them

Value = TypeVar("Value")
_decoder = json.JSONDecoder(strict=False)  # models put raw line breaks inside strings
_opening = re.compile(r"[\[{]")
_meant_as_json = re.compile(r"""(?:\[\s*+){0,3}\{\s*+(?:["']|\w++\s*+:)|\[\s*+\"""")
_string_or_bracket = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_DEPTHS = {"[": 1, "{": 1, "]": -1, "}": -1}


def without_reasoning(text: str) -> str:
    """Drop the reasoning that some models put first. Chat templates often write its opening tag for them."""
    opened = text.lstrip().startswith(OPEN)
    reasoning, closed, answer = text.partition(CLOSE)
    if not closed:
        return "" if opened else text
    in_a_sentence = reasoning.endswith(" ") and re.match(r"[.,]? +[a-z]", answer)
    talks_about_the_tag = in_a_sentence or OPEN in reasoning or reasoning.endswith("`") or reasoning.count("```") % 2
    return text if talks_about_the_tag and not opened else answer.lstrip()


class LiveAnswer:
    """Follows a stream, and passes on the part of it that is the answer as far as can be told so far."""

    def __init__(self, show: Callable[..., None]) -> None:
        self._show = show
        self._pieces: list[str] = []
        self._tail = ""
        self._state = "starting"

    @property
    def raw(self) -> str:
        return "".join(self._pieces)

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        recent = self._tail + piece
        self._tail = recent[1 - len(CLOSE) :]
        if self._state != "past reasoning" and CLOSE in recent:
            self._state = "past reasoning"
            self._show(without_reasoning(self.raw), restart=True)
        elif self._state == "starting":
            self._pieces = [start := self.raw.lstrip()]
            if start.startswith(OPEN):
                self._state = "reasoning"
            elif not OPEN.startswith(start):
                self._state = "answering"
                self._show(start)
        elif self._state != "reasoning":
            self._show(piece)


def _scan(text: str) -> Iterator[tuple[Any, int, int]]:
    """Each object or list in the text, with where it starts and ends. One that is broken comes as its error."""
    position, false_starts, brackets_pair = 0, 0, True
    while false_starts < MAX_FALSE_STARTS and (found := _opening.search(text, position)):
        start = found.start()
        try:
            value, position = _decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            position, false_starts = max(error.pos, found.end()), false_starts + 1
            if _meant_as_json.match(text, start):  # then its valid parts must not pass for values
                end = _closing(text, start) if brackets_pair else None
                brackets_pair, position = end is not None, max(position, end or 0)
                yield ValueError(f"The JSON is broken: {error}."), start, position
        except (RecursionError, ValueError):
            yield ValueError("The JSON is nested too deeply, or has a number that is too long."), start, len(text)
            return
        else:
            yield value, start, position


def _closing(text: str, start: int) -> int | None:
    depth = 0
    for token in _string_or_bracket.finditer(text, start):
        depth += _DEPTHS.get(token[0], 0)
        if not depth:
            return token.end()
    return None


def json_values(text: str) -> Iterator[tuple[Any, int, int]]:
    """Each whole object or list in the text, with where it starts and ends."""
    return (found for found in _scan(text) if not isinstance(found[0], ValueError))


def find_json(text: str, validate: Callable[[Any], Value]) -> Value:
    """The longest JSON value in the text that `validate` accepts. Raises the longest one's ValueError if none is."""
    problem = None
    candidates = islice(_scan(text), MOST_VALUES)
    for value, start, end in heapq.nlargest(MOST_TRIED, candidates, key=lambda found: found[2] - found[1]):
        try:
            if isinstance(value, ValueError):
                raise value
            check_limits(text[start:end])
            return validate(value)
        except ValueError as error:
            problem = problem or error
    raise problem or ValueError("The reply holds no JSON.")


def check_limits(text: str) -> None:
    """A model's JSON is held to the same depth and size as a caller's."""
    try:
        contracts.check_limits(text)
    except Invalid as error:
        raise ValueError(*error.errors["body"]) from None
