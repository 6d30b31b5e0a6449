"""Reading what models write: the answer without the reasoning, and JSON inside prose."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

OPEN, CLOSE = "<think>", "</think>"
MAX_FALSE_STARTS = 200  # each costs a pass over the text

Value = TypeVar("Value")
_decoder = json.JSONDecoder(strict=False)  # models put raw line breaks inside strings
_opening = re.compile(r"[\[{]")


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


def json_values(text: str) -> Iterator[tuple[Any, int, int]]:
    """Each whole object or list in the text, with where it starts and ends."""
    position = false_starts = 0
    while false_starts < MAX_FALSE_STARTS and (found := _opening.search(text, position)):
        try:
            value, position = _decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, found.end())  # a valid part of a broken value is not a value
            false_starts += 1
        except (RecursionError, ValueError):  # nested too deep, or a number too long
            return
        else:
            yield value, found.start(), position


def find_json(text: str, validate: Callable[[Any], Value]) -> Value:
    """The longest JSON value in the text that `validate` accepts. Raises the longest one's ValueError if none is."""
    problem = None
    for value, _, _ in sorted(json_values(text), key=lambda found: found[1] - found[2])[:MAX_FALSE_STARTS]:
        try:
            return validate(value)
        except ValueError as error:
            problem = problem or error
    raise problem or ValueError("The reply holds no JSON.")
