"""A component diagram, written as a Mermaid flowchart."""

import re
from dataclasses import replace
from itertools import product
from typing import Any

from lark import Token, Tree

from teams.checks.design import mermaid
from teams.checks.design.parts import Component, Diagram, Rejected

ADVICE = (
    'Write a node as `Id["Any label"]` or `Id[("A database")]`, and a call as `A --> B` or `A -->|"text"| B`. '
    "An id has no spaces and is not a keyword such as `end`. A label stays on one line, and a comment needs its own."
)
EXTERNAL = "external"
MOST_NODES = 200
STORE_SHAPE = re.compile(r"shape:\s*(cyl|cylinder|db|database)\b")
LABEL = re.compile(r'label:\s*"([^"]*)"')


def parse(text: str) -> Diagram:
    """A cylinder is a store, and a node of the class `external` is not ours to write."""
    chart = _Chart()
    errors = mermaid.read(text, "flowchart", header="flowchart TD", advice=ADVICE, take=chart.take)
    if not errors:
        errors = [f"The subgraph {name} has no `end`." for name in chart.open]
    diagram = chart.diagram()
    if errors or not diagram.components:
        raise Rejected(errors or ["It has no components."])
    return diagram


class _Chart:
    def __init__(self) -> None:
        self.nodes: dict[str, Component] = {}
        self.links: set[tuple[str, str]] = set()
        self.subgraphs: dict[str, Component] = {}
        self.parents: dict[str, str] = {}
        self.external: set[str] = set()
        self.open: list[str] = []

    def take(self, statement: Tree[Token]) -> None:
        words = mermaid.tokens(statement)
        match statement.data:
            case "chain":
                self._chain(statement.children)
            case "subgraph":
                name = mermaid.plain(words["TITLE"])
                self.subgraphs[name] = Component(name, _label(words.get("LABEL", name)))
                self._place(name)
                self.open.append(name)
            case "end" if self.open:
                self.open.pop()
            case "end":
                raise mermaid.Mistake("no subgraph is open.")
            case "classes" if words["STYLE"] == EXTERNAL:
                self.external.update(words["IDS"].split(","))

    def _chain(self, parts: list[Any]) -> None:
        groups = [[self._node(node) for node in group.children] for group in parts[::2]]
        for left, link, right in zip(groups, parts[1::2], groups[1:], strict=False):
            arrow = link.children[0]
            if not arrow.startswith("~"):  # an invisible link only moves nodes about
                self.links.update(product(left, right))
                if arrow[0] in "<xo" or arrow[-1] not in ">xo":
                    self.links.update(product(right, left))

    def _node(self, node: Tree[Token]) -> str:
        words = mermaid.tokens(node)
        name, attributes = words["ID"], words.get("ATTRIBUTES", "")
        component = self.nodes.get(name, Component(name, name))
        if shape := words.get("SHAPE") or words.get("CYLINDER"):
            component = replace(component, label=_label(shape))
        if label := LABEL.search(attributes):
            component = replace(component, label=mermaid.plain(label[1]))
        if "CYLINDER" in words or STORE_SHAPE.search(attributes):
            component = replace(component, kind="store")
        if words.get("CLASS") == f":::{EXTERNAL}":
            self.external.add(name)
        self.nodes[name] = component
        self._place(name)
        return name

    def _place(self, name: str) -> None:
        if len(self.nodes) + len(self.subgraphs) > MOST_NODES:
            raise Rejected([f"It has more than {MOST_NODES} components. Draw parts of the software, not each class."])
        if self.open and name not in self.open:
            self.parents.setdefault(name, self.open[-1])

    def _within(self, name: str) -> set[str]:
        """A link to a subgraph stands for a link to everything in it."""
        found = {name}
        while inner := {child for child, parent in self.parents.items() if parent in found} - found:
            found |= inner
        return found

    def diagram(self) -> Diagram:
        groups = set(self.parents.values())
        within = {name: self._within(name) - groups for name in groups}
        external = {member for name in self.external for member in within.get(name, [name])}
        components = [
            replace(component, kind="external") if name in external and component.kind == "code" else component
            for name, component in (self.nodes | self.subgraphs).items()
            if name not in groups
        ]
        edges = (product(within.get(left, [left]), within.get(right, [right])) for left, right in self.links)
        return Diagram(tuple(components), frozenset(edge for pairs in edges for edge in pairs))


def _label(shape: str) -> str:
    return mermaid.plain(shape.lstrip("[({>/\\").rstrip("])}/\\"))
