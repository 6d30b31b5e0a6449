"""The routes of Spring's mapping annotations."""

import re
from collections.abc import Iterator
from itertools import product

from tree_sitter import Node

from teams.checks.conformance.inventory import (
    ANY_METHOD,
    UNKNOWN,
    Route,
    join_paths,
)
from teams.checks.conformance.java.program import Program, Type
from teams.checks.conformance.java.syntax import (
    annotations_of,
    members_of,
    modifiers_of,
    text_of,
)

MAPPINGS = {f"{verb}Mapping": verb.upper() for verb in ("Get", "Post", "Put", "Patch", "Delete")}
CONSTRAINED = re.compile(r"\{(\w+):[^/]{0,200}\}")
SETTING = re.compile(r"\$\{[^{}]*\}")


def of(program: Program, owner: Type) -> Iterator[Route]:
    if owner.node.type != "class_declaration" or any(each.type == "abstract" for each in modifiers_of(owner.node)):
        return  # its mappings are served by the classes that inherit them, or belong to a client
    ancestry = program.ancestry(owner)
    shared, prefixes = next(filter(None, (_mapping(program, each.node, each) for each in ancestry)), ([], [""]))
    for home in ancestry:
        for member in (each for each in members_of(home.node) if each.type == "method_declaration"):
            if mapping := _mapping(program, member, home):
                for method, prefix, path in product(mapping[0] + shared or [ANY_METHOD], prefixes, mapping[1]):
                    yield Route(method, join_paths(prefix, path), home.at(member))


def _mapping(program: Program, node: Node, owner: Type) -> tuple[list[str], list[str]] | None:
    """The methods and paths of a class's or a method's mapping annotation."""
    for name, arguments in annotations_of(node).items():
        if name in MAPPINGS or name == "RequestMapping":
            listed = [text_of(each).rpartition(".")[2] for each in arguments.get("method", ())]
            paths = [program.string(each, owner) for each in arguments.get("value") or arguments.get("path", [])]
            paths = [CONSTRAINED.sub(r"{\1}", SETTING.sub(UNKNOWN, path)) for path in paths]
            return [MAPPINGS[name]] if name in MAPPINGS else listed, paths or [""]
    return None
