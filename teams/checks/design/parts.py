"""What a design is made of, whichever document it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

MOST_ERRORS = 10


class Rejected(Exception):
    def __init__(self, errors: Sequence[str]) -> None:
        distinct = list(dict.fromkeys(errors))
        self.errors = distinct[:MOST_ERRORS]
        if len(distinct) > MOST_ERRORS:
            self.errors.append(f"There are {len(distinct) - MOST_ERRORS} more errors.")
        super().__init__("\n".join(self.errors))


@dataclass(frozen=True, slots=True)
class Component:
    id: str
    label: str
    kind: Literal["code", "store", "external"] = "code"


@dataclass(frozen=True, slots=True)
class Diagram:
    components: tuple[Component, ...] = ()
    edges: frozenset[tuple[str, str]] = frozenset()  # the ids of a caller and of what it may call

    @classmethod
    def joined(cls, diagrams: Sequence["Diagram"]) -> "Diagram":
        components = {component.id: component for diagram in diagrams for component in diagram.components}
        return cls(tuple(components.values()), frozenset(edge for diagram in diagrams for edge in diagram.edges))


@dataclass(frozen=True, slots=True)
class Endpoint:
    method: str
    path: str

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


@dataclass(frozen=True, slots=True)
class Api:
    endpoints: tuple[Endpoint, ...] = ()
    base_path: str = ""  # of the first server, such as /api/v1


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    columns: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Design:
    diagram: Diagram = field(default_factory=Diagram)
    api: Api = field(default_factory=Api)
    tables: tuple[Table, ...] = ()
    errors: tuple[str, ...] = ()
