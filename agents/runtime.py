"""What an agent's work needs from whoever runs it. The engine provides it, and is unknown here."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol
from uuid import UUID

from agents.prices import Price
from agents.supply import Endpoint, Supply


@dataclass(frozen=True, slots=True)
class Demand:
    """What a model call needs before it may start: a slot at its provider, and a reservation in each budget."""

    endpoint: Endpoint
    model: str
    input_tokens: int  # an estimate, on the high side
    price: Price | None
    failures: int


@dataclass(frozen=True, slots=True)
class Grant:
    """How long a reply the budgets have reserved for."""

    output_tokens: int
    last_of: str = ""  # the budget of which this is all that remains, if any


@dataclass(frozen=True, slots=True)
class Spend:
    """One row of the ledger."""

    provider: str  # empty for the platform's
    model: str
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    estimated: bool
    cost: Decimal | None
    seconds: float


@dataclass(frozen=True, slots=True)
class Question:
    """What a person is asked at a gate.

    With a JSON `schema` they answer in that form. With a `proposal` too, they may approve it as it is or edit it.
    """

    kind: str
    title: str
    content: dict[str, Any] = field(default_factory=dict)
    schema: dict[str, Any] | None = None
    proposal: Any = None


@dataclass(frozen=True, slots=True)
class Decision:
    approved: bool
    by: str
    comment: str = ""
    answer: Any = None

    @property
    def refusal(self) -> str:
        return f"Rejected by {self.by}: {self.comment}" if self.comment else f"Rejected by {self.by}."


class Attempt(Protocol):
    """One try of a step, as the code inside it sees it."""

    demand: Demand | None
    grant: Grant | None

    @property
    def number(self) -> int: ...

    @property
    def advice(self) -> str:
        """What the last failed attempt said should change, or nothing."""

    def stream(self, text: str, *, restart: bool = False) -> None:
        """Show viewers more text. With `restart`, what was shown before is withdrawn."""

    def record(self, spend: Spend) -> None:
        """Store a ledger row in the same commit as the attempt's outcome."""

    def tell(self, type: str, data: dict[str, Any]) -> None:
        """Add an event in the same commit as the attempt's outcome, so that a replay does not repeat it."""


Body = Callable[[Attempt], Awaitable[str]]
Prepare = Callable[[int], Awaitable[Demand]]  # given how often the step has failed


class Runtime(Protocol):
    """One task of a run. Names are relative to it, and "" names the task's own step."""

    tenant_id: UUID
    supply: Supply

    def key(self, name: str) -> str:
        """Names a step among all runs' steps, and is the same on every attempt."""

    async def step(self, name: str, body: Body, *, prepare: Prepare | None = None) -> str:
        """Run `body` once and store what it returns, or give what was stored. A model call passes `prepare`."""

    async def decide(self, name: str, question: Question) -> Decision:
        """Wait for a person. The decision is stored as a step, so it is never asked for again."""

    async def stored(self) -> None:
        """Return once every step that has ended is committed. Needed only before acting outside a step."""
