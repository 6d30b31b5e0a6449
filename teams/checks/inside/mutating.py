"""What mutation testing is in any language: sample the changes, try each, and report."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from . import channel


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    change: str
    number: int  # its place among the file's mutants


Kind = TypeVar("Kind", bound=Mutant)


def try_sample(mutants: Sequence[Kind], reached: Callable[[Kind], bool], killed: Callable[[Kind], bool]) -> None:
    """The order is that of a hash, so a run that a limit cuts short is still a fair sample."""
    mutants = [each for each in mutants if channel.touched(each.file, each.line)]
    channel.say("possible", len(mutants))
    shuffled = sorted(mutants, key=lambda each: hashlib.sha256(f"{each.file} {each.number}".encode()).digest())
    for mutant in shuffled[: channel.given("most")]:
        runs = reached(mutant)
        place = {"file": mutant.file, "line": mutant.line, "change": mutant.change}
        channel.say("mutant", place | {"reached": runs, "killed": runs and killed(mutant)})
