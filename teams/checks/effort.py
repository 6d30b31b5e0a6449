"""A limit on the processor time of a parser that runs outside the sandbox.

Some short inputs cost a library exponential time, and a thread cannot be cancelled. A regular expression cannot
be interrupted at all, and holds up the whole worker, so each must be linear by itself.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

CALLS_A_LOOK = 256


class Exhausted(BaseException):
    """Not an `Exception`, which a parser that backtracks would catch."""


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    end, calls, before = time.thread_time() + seconds, count(1), sys.getprofile()

    def watch(frame: object, event: str, argument: object) -> None:
        # Not on "call", which is also how a discarded generator is closed. An exception there would be dropped.
        if event == "c_call" and not next(calls) % CALLS_A_LOOK and time.thread_time() > end:
            raise Exhausted

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(before)
