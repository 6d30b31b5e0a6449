"""Code and its acceptance tests."""

import re
from dataclasses import dataclass

from artifacts.contents import Content
from teams.checks.projects import Project
from teams.delivery.designs import Basis
from teams.process import fences
from teams.process.outputs import Made, Output

# test_ac3_sold_out, ac3SoldOut or testAc3SoldOut, but not test_hmac256
_criterion = re.compile(r"(?:(?<![A-Za-z])ac|(?<![A-Z])A[Cc])_?0*(\d+)")


def criteria_named(text: str) -> set[str]:
    return {f"AC{number}" for number in _criterion.findall(text)}


class Tree(Output):
    files: dict[str, str] = {}

    def content(self) -> Content:
        return Content.tree({path: text.encode() for path, text in self.files.items()})

    def fenced(self) -> str:
        return fences.show(self.files)

    def summary(self) -> str:
        return ", ".join(f"`{path}`" for path in self.files)


class Code(Tree):
    kind = "code"


class Tests(Tree):
    kind = "tests"

    untestable: dict[str, str] = {}  # the tester's reason, by criterion


@dataclass(frozen=True, slots=True)
class TestChange:
    old: Made[Tests]
    new: Made[Tests]
    reason: str


@dataclass(frozen=True, slots=True)
class Build:
    basis: Basis
    code: Made[Code]
    tests: Made[Tests]
    changes: tuple[TestChange, ...] = ()  # since the tests first met the code

    def project(self) -> Project:
        return Project(self.code.value.files, self.tests.value.files, services=self.basis.plan.services)

    def same_as(self, other: "Build") -> bool:
        mine, theirs = ((each.code.value, each.tests.value, each.basis.plan) for each in (self, other))
        return mine == theirs
