"""What an agent's work needs from whoever runs it. The engine provides it, and is unknown here."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Spend:
    """One row of the ledger."""

    model: str
    input_tokens: int
    output_tokens: int
    estimated: bool
    seconds: float
    cost: Decimal | None = None


class Runtime(Protocol):
    @property
    def advice(self) -> str:
        """What the last failed attempt said should change, or nothing."""

    def stream(self, text: str, *, restart: bool = False) -> None:
        """Show viewers more text. With `restart`, what was shown before is withdrawn."""

    def record(self, spend: Spend) -> None:
        """Store a ledger row in the same commit as the attempt's outcome."""
