"""Java's syntax tree."""

import re
from collections.abc import Iterator

import tree_sitter_java
from tree_sitter import Language, Node, Parser

JAVA = Language(tree_sitter_java.language())
TYPES = ("class_declaration", "interface_declaration", "enum_declaration", "record_declaration")
FIELDS = ("field_declaration", "constant_declaration")


def parse(data: bytes) -> Node:
    data = re.sub(rb"\r(?!\n)", b"\n", data)  # Java ends a line there, and the grammar does not
    # From each comment that is never closed, the lexer would search to the end of the file.
    return Parser(JAVA).parse(data + b"\n/**/").root_node


def text_of(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def name_of(node: Node) -> str:
    return text_of(node.child_by_field_name("name"))


def walk(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)


def members_of(node: Node) -> list[Node]:
    body = node.child_by_field_name("body")
    found = body.named_children if body else []
    return found + [inner for each in found if each.type == "enum_body_declarations" for inner in each.named_children]


def modifiers_of(node: Node) -> list[Node]:
    return next((child.children for child in node.children if child.type == "modifiers"), [])


def annotations_of(node: Node) -> dict[str, dict[str, list[Node]]]:
    """Each annotation's arguments by name, with a single value as a list of one."""
    found: dict[str, dict[str, list[Node]]] = {}
    for annotation in (each for each in modifiers_of(node) if each.type.endswith("annotation")):
        arguments = found[name_of(annotation).rpartition(".")[2]] = {}
        given = annotation.child_by_field_name("arguments")
        for argument in given.named_children if given else ():
            value = argument.child_by_field_name("value") if argument.type == "element_value_pair" else argument
            if value and not value.is_extra:
                values = value.named_children if value.type == "element_value_array_initializer" else [value]
                arguments[text_of(argument.child_by_field_name("key")) or "value"] = [
                    v for v in values if not v.is_extra
                ]
    return found


def variables_of(declaration: Node) -> dict[str, Node]:
    """What a declaration or a parameter declares: for each name, the node that carries it."""
    declared = declaration.children_by_field_name("declarator") or [declaration]
    return {name_of(each): each for each in declared}


def is_sum(node: Node | None) -> bool:
    return bool(node and node.type == "binary_expression" and text_of(node.child_by_field_name("operator")) == "+")


def declaration_of(variable: Node) -> Node:
    return variable.parent if variable.type == "variable_declarator" and variable.parent else variable


def package_of(root: Node) -> str:
    return "".join(_dotted(root, "package_declaration"))


def imports_of(root: Node) -> list[str]:
    return _dotted(root, "import_declaration")


def _dotted(root: Node, kind: str) -> list[str]:
    """Part by part, as spaces and comments may stand between them."""
    lines = (
        [part for child in node.named_children if not child.type.endswith("annotation") for part in walk(child)]
        for node in root.children
        if node.type == kind
    )
    return [".".join(text_of(part) for part in parts if part.type in ("identifier", "asterisk")) for parts in lines]
