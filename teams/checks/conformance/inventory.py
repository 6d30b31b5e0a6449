"""What the readers find in code, in terms that no language owns."""

from dataclasses import dataclass, field
from typing import Literal

ANY_METHOD = "*"
MOST_ROUTES = 10_000  # that are read at once: prefixes multiply, so a short file can stand for millions
UNKNOWN = "__unknown__"  # stands in a string for a part that is only known when the code runs

Store = Literal["sql", "redis"]


@dataclass(frozen=True, slots=True)
class Place:
    path: str
    line: int


@dataclass(frozen=True, slots=True)
class Unit:
    """A top-level class, or what a module has outside its classes."""

    name: str  # qualified, with dots
    path: str
    is_class: bool
    is_data: bool = False  # a record, entity or exception, which components hand to each other


@dataclass(frozen=True, slots=True)
class Use:
    source: Unit
    target: Unit
    at: Place
    called: str | None  # None where the target is only constructed


@dataclass(frozen=True, slots=True)
class StoreUse:
    source: Unit
    store: Store
    at: Place


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str  # with parameters in braces
    at: Place


@dataclass(frozen=True, slots=True)
class TableUse:
    name: str
    columns: tuple[str, ...]
    at: Place
    model: str = ""  # the class, where a framework derives the table's name from it


@dataclass(frozen=True, slots=True)
class Unreadable:
    reason: str
    at: Place


@dataclass(slots=True)
class Inventory:
    units: list[Unit] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    store_uses: list[StoreUse] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    path_strings: dict[str, Place] = field(default_factory=dict)
    tables: list[TableUse] = field(default_factory=list)
    queries: list[TableUse] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


def join_paths(*parts: str) -> str:
    """One slash between parts. A slash at the very end is kept, as frameworks tell the two apart."""
    given = [part for part in parts if part]
    path = "/" + "/".join(inner for part in given if (inner := part.strip("/")))
    return f"{path}/" if path != "/" and given[-1].endswith("/") else path
