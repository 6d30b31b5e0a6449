"""The types in Java code, and what each name stands for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from teams.checks.conformance.inventory import (
    UNKNOWN,
    Place,
    Unit,
)
from teams.checks.conformance.java.syntax import (
    FIELDS,
    TYPES,
    annotations_of,
    declaration_of,
    imports_of,
    is_sum,
    members_of,
    name_of,
    package_of,
    text_of,
    variables_of,
)

LONGEST_STRING = 100_000
BLOCKS = ("block", "constructor_body", "for_statement", "switch_block_statement_group")
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "s": " ", "\n": ""}


def _is_data(node: Node) -> bool:
    if node.type != "class_declaration":
        return node.type != "interface_declaration"
    if name_of(node).endswith(("Exception", "Error")) or {"Entity", "Embeddable", "Data"} & annotations_of(node).keys():
        return True
    fields = {name.lower() for member in members_of(node) if member.type in FIELDS for name in variables_of(member)}
    methods = {name_of(member) for member in members_of(node) if member.type == "method_declaration"}
    others = methods - {"equals", "hashCode", "toString"}
    return bool(fields) and all(re.sub("^(get|set|is)", "", method).lower() in fields for method in others)


@dataclass(eq=False)
class Type:
    name: str
    node: Node
    unit: Unit
    package: str
    imports: list[str]
    outer: "Type | None"

    def at(self, node: Node) -> Place:
        return Place(self.unit.path, node.start_point[0] + 1)

    @cached_property
    def fields(self) -> dict[str, Node]:
        components = self.node.child_by_field_name("parameters")
        declarations = [member for member in members_of(self.node) if member.type in FIELDS]
        declarations += components.named_children if components else []
        return {name: node for declaration in declarations for name, node in variables_of(declaration).items()}

    @cached_property
    def methods(self) -> dict[str, Node]:
        return {name_of(member): member for member in members_of(self.node) if member.type == "method_declaration"}


class Program:
    """Every type in a project, and the type of an expression as far as declarations tell."""

    def __init__(self) -> None:
        self.types: dict[str, Type] = {}
        self._strings: dict[Node, str] = {}
        self._results: dict[Node, str] = {}

    def add(self, path: str, root: Node) -> list[Unit]:
        package, imports, units = package_of(root), imports_of(root), []
        queue: list[tuple[Node, Type | None]] = [(node, None) for node in root.children]
        for node, outer in queue:
            if node.type in TYPES:
                name = f"{outer.name if outer else package}.{name_of(node)}".lstrip(".")
                # A nested record is data even where the class around it is not.
                unit = outer.unit if outer and not _is_data(node) else Unit(name, path, True, _is_data(node))
                units += [] if outer else [unit]
                self.types[name] = Type(name, node, unit, package, imports, outer)
                queue += [(member, self.types[name]) for member in members_of(node)]
        return units

    def qualified(self, written: str, owner: Type) -> str:
        """A type of the project by its full name. Any other stays as it was written."""
        written = written.partition("<")[0].strip()
        first, dot, rest = written.partition(".")
        options = [f"{each.name}.{written}" for each in self._outwards(owner)]
        if imported := [each + dot + rest for each in owner.imports if each.endswith(f".{first}")]:
            options += imported
        else:
            options += [
                f"{owner.package}.{written}",
                *(each[:-1] + written for each in owner.imports if each[-1] == "*"),
            ]
        return next((option for option in options if option in self.types), written)

    @staticmethod
    def _outwards(owner: Type | None) -> Iterator[Type]:
        while owner:
            yield owner
            owner = owner.outer

    def ancestry(self, owner: Type) -> list[Type]:
        found = [owner]
        for each in found:
            clauses = [
                c for c in each.node.children if c.type in ("superclass", "super_interfaces", "extends_interfaces")
            ]
            for listed in (child for clause in clauses for child in clause.named_children):
                for written in listed.named_children if listed.type == "type_list" else [listed]:
                    parent = self.types.get(self.qualified(text_of(written), each))
                    if parent and parent not in found:
                        found.append(parent)
        return found

    def visible(self, member: str, owner: Type) -> list[Type]:
        """The types whose members a bare name can mean."""
        imported = (each.rpartition(".")[0] for each in owner.imports if each.endswith((f".{member}", ".*")))
        around = [each for outer in self._outwards(owner) for each in self.ancestry(outer)]
        return around + [self.types[name] for name in imported if name in self.types]

    def _variable(self, node: Node, owner: Type) -> tuple[Node, Type] | None:
        """The declaration of what a name or a field access means."""
        if node.type == "field_access":
            name = text_of(node.child_by_field_name("field"))
            holder = self.types.get(self.type_of(node.child_by_field_name("object"), owner))
            homes = self.ancestry(holder) if holder else []
        else:
            name = text_of(node)
            if local := _local(name, node):
                return local, owner
            homes = self.visible(name, owner)
        return next(((home.fields[name], home) for home in homes if name in home.fields), None)

    def receiver(self, call: Node, owner: Type) -> str:
        if target := call.child_by_field_name("object"):
            return self.type_of(target, owner)
        return next((home.name for home in self.visible(name_of(call), owner) if name_of(call) in home.methods), "")

    def type_of(self, node: Node | None, owner: Type) -> str:
        if node is None:
            return ""
        if node not in self._results:
            self._results[node] = ""
            self._results[node] = self._work_out(node, owner)
        return self._results[node]

    def _work_out(self, node: Node, owner: Type) -> str:
        match node.type:
            case "this":
                return owner.name
            case "object_creation_expression" | "cast_expression":
                return self.qualified(text_of(node.child_by_field_name("type")), owner)
            case "parenthesized_expression":
                return self.type_of(node.named_children[0], owner)
            case "method_invocation" if holder := self.types.get(self.receiver(node, owner)):
                for home in self.ancestry(holder):
                    if method := home.methods.get(name_of(node)):
                        return self.qualified(text_of(method.child_by_field_name("type")), home)
            case "identifier" | "field_access":
                if not (found := self._variable(node, owner)):
                    return self.qualified(text_of(node), owner)
                variable, home = found
                written = text_of(declaration_of(variable).child_by_field_name("type"))
                if written == "var":
                    return self.type_of(variable.child_by_field_name("value"), home)
                return self.qualified(written, home)
        return ""

    def string(self, node: Node | None, owner: Type) -> str:
        if node is None:
            return UNKNOWN
        if node not in self._strings:
            self._strings[node] = UNKNOWN
            self._strings[node] = self._spell(node, owner)[:LONGEST_STRING]
        return self._strings[node]

    def _spell(self, node: Node, owner: Type) -> str:
        if node.type == "string_literal":
            quotes = 3 if text_of(node).startswith('"""') else 1
            text = text_of(node)[quotes:-quotes]
            return re.sub(r"\\(.)", lambda found: ESCAPES.get(found[1], found[1]), text, flags=re.DOTALL)
        parts = []
        while is_sum(node):  # a loop, as generated code adds up thousands of strings
            parts.append(node.child_by_field_name("right"))
            node = node.children[0]
        if parts:
            return "".join(self.string(part, owner) for part in (node, *reversed(parts)))
        if node.type in ("identifier", "field_access") and (found := self._variable(node, owner)):
            return self.string(found[0].child_by_field_name("value"), found[1])
        return UNKNOWN


def _local(name: str, node: Node) -> Node | None:
    while (around := node.parent) and around.type not in TYPES:
        lists = (around.child_by_field_name("parameters"), around.child_by_field_name("resources"))
        declarations = [each for listed in lists if listed for each in listed.named_children]
        if around.type in BLOCKS:
            declarations += [each for each in around.named_children if each.type == "local_variable_declaration"]
        elif around.type == "enhanced_for_statement":
            declarations.append(around)
        for declaration in declarations:
            if declaration.start_byte <= node.start_byte and (found := variables_of(declaration).get(name)):
                return found
        node = around
    return None
