"""Which lines of two files differ."""

from collections.abc import Sequence
from difflib import Match, SequenceMatcher


class Lines(SequenceMatcher[bytes]):
    """Leaves the common start and end out of the search, which is quadratic where lines repeat."""

    def __init__(self, old: Sequence[bytes], new: Sequence[bytes]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        head = _alike(self._old, self._new)
        old, new = self._old[head:], self._new[head:]
        tail = _alike(old[::-1], new[::-1])
        between = SequenceMatcher(None, old[: len(old) - tail], new[: len(new) - tail]).get_matching_blocks()[:-1]
        return [
            Match(0, 0, head),
            *(Match(head + each.a, head + each.b, each.size) for each in between),
            Match(len(self._old) - tail, len(self._new) - tail, tail),
        ]


def _alike(old: Sequence[bytes], new: Sequence[bytes]) -> int:
    """How many lines they start with in common."""
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
