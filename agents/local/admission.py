"""Bounds the prompt tokens in progress, since each one holds memory until its reply ends."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Admission:
    def __init__(self, tokens: int) -> None:
        self._total = self._free = tokens
        self._line = threading.Lock()  # held while waiting, so that short prompts cannot starve a long one
        self._room = threading.Condition()

    @contextmanager
    def of(self, tokens: int) -> Iterator[None]:
        """Wait for room. A prompt larger than the whole allowance runs alone."""
        tokens = min(tokens, self._total)
        with self._line, self._room:
            self._room.wait_for(lambda: self._free >= tokens)
            self._free -= tokens
        try:
            yield
        finally:
            with self._room:
                self._free += tokens
                self._room.notify()
