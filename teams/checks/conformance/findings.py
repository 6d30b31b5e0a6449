from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from teams.checks.conformance.inventory import Place

Rule = Literal["syntax", "component", "call", "endpoint", "table", "column"]


class Severity(StrEnum):
    NOTE = "note"  # the same thing under another spelling, or something that parsing cannot settle
    MINOR = "minor"  # the code has more than the design
    MAJOR = "major"  # the code lacks part of the design, or goes against it

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Severity
    rule: Rule
    message: str
    path: str | None = None
    line: int | None = None

    @classmethod
    def of(cls, severity: Severity, rule: Rule, message: str, at: Place) -> "Finding":
        return cls(severity, rule, message, at.path, at.line)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}" if self.path else self.message


def violations(findings: Iterable[Finding], at_least: Severity = Severity.MAJOR) -> list[Finding]:
    """Those that send the code back."""
    return [finding for finding in findings if finding.severity.rank >= at_least.rank]
