"""Sums over the ledger. The cost of a call with no price is unknown, which is not zero."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import Count, DateField, F, QuerySet, Sum
from django.db.models.functions import Cast

from agents.models import Call

DAY = Cast("at", DateField())  # in UTC. On SQLite, TruncDate would call into Python for each row.
_SUMS = {
    "calls": Count("*"),
    "read": Sum("input_tokens", default=0),
    "cached": Sum("cached_tokens", default=0),
    "written": Sum("output_tokens", default=0),
    "paid": Sum("cost", default=0),
    "priced": Count("cost"),
}


@dataclass(frozen=True, slots=True)
class Total:
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    known_cost: Decimal = Decimal(0)
    priced: int = 0

    def __add__(self, other: "Total") -> "Total":
        return Total(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def unpriced(self) -> int:
        return self.calls - self.priced

    @property
    def cost(self) -> Decimal | None:
        return None if self.unpriced else self.known_cost


def total(calls: QuerySet[Call]) -> Total:
    return Total(*calls.aggregate(**_SUMS).values())


def totals(calls: QuerySet[Call], *columns: Any) -> dict[Any, Total]:
    """One for each value of a column, or for each tuple of several columns' values."""
    keys = {f"key{number}": F(each) if isinstance(each, str) else each for number, each in enumerate(columns)}
    rows = calls.order_by().values(**keys).annotate(**_SUMS).values_list(*keys, *_SUMS)
    width = len(columns)
    return {row[:width] if width > 1 else row[0]: Total(*row[width:]) for row in rows}
