"""What Java's text tells without compiling it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

from pydantic import BaseModel
from tree_sitter import Node, Parser

from teams.checks.conformance.java import JAVA, TYPES

OLD_CLASSES = {"Vector", "Hashtable", "Stack", "Enumeration", "StringBuffer", "Date", "Calendar", "SimpleDateFormat"}
GENERIC = {"Vector", "Hashtable", "Stack", "Enumeration", "Iterator", "Comparator", "Comparable", "Collection", "List"}
GENERIC |= {"ArrayList", "LinkedList", "Map", "HashMap", "TreeMap", "Set", "HashSet", "TreeSet", "Class"}
REMOVED = re.compile(r"import\s+(sun\.|javax\.(xml\.(bind|ws|soap)|activation|jws)\.|org\.omg\.)")
NAMES = ("identifier", "type_identifier")
MOST_LITERALS = 8


class File(BaseModel):
    path: str
    package: str
    classes: list[str]  # at the top level
    lines: int
    uses: list[str] = []  # paths
    idioms: dict[str, int]

    @property
    def used_names(self) -> list[str]:
        return [PurePosixPath(path).stem for path in self.uses]


def read(sources: Mapping[str, str]) -> list[File]:
    """A file uses another if it names a class of it that it can see. A needless edge only orders the work."""
    files, names = [], {}
    for path, text in sorted(sources.items()):
        root = _parse(text)
        declared = (node.named_children[-1] for node in root.children if node.type == "package_declaration")
        package = "".join(map(_text, declared))
        classes = [_text(node.child_by_field_name("name")) for node in root.children if node.type in TYPES]
        names[path] = {_text(node) for node in _walk(root) if node.type in NAMES}
        lines = len(text.splitlines())
        files.append(File(path=path, package=package, classes=classes, lines=lines, idioms=idioms(text)))
    for file in files:
        code = re.sub(r"(?ms)^\s*(/\*.*?\*/|//[^\n]*)", "", sources[file.path])
        for other in files:
            sees = other.package == file.package or f"{other.package}.*" in code
            if other is not file and any(
                (sees and name in names[file.path]) or _names_in_full(code, f"{other.package}.{name}")
                for name in other.classes
            ):
                file.uses.append(other.path)
    return files


def _names_in_full(code: str, name: str) -> bool:
    """In an import, or in a string for reflection."""
    return name in code and bool(re.search(rf"\b{re.escape(name)}\b", code))


def idioms(text: str) -> dict[str, int]:
    return dict(Counter(idiom for node in _walk(_parse(text)) for idiom in _idioms(node)).most_common())


def _idioms(node: Node) -> Iterator[str]:
    if node.type == "type_identifier" and node.parent:
        if _text(node) in OLD_CLASSES:
            yield _text(node)
        if _text(node) in GENERIC and node.parent.type not in ("generic_type", "instanceof_expression"):
            yield "raw type"
    elif node.type == "object_creation_expression" and node.children[-1].type == "class_body":
        yield "anonymous class"
    elif node.type == "import_declaration" and REMOVED.match(_text(node)):
        yield "API that the JDK has dropped"


def outline(text: str) -> str:
    """What other code can use: no bodies, comments or private members."""
    data, kept, position = text.encode(), [], 0
    for node in _walk(_parse(text)):
        private = any(each.type == "modifiers" and "private" in _text(each).split() for each in node.children)
        if node.start_byte >= position and (private or node.is_extra or node.type in ("block", "constructor_body")):
            kept += [data[position : node.start_byte], b"" if private or node.is_extra else b"{...}"]
            position = node.end_byte
    return re.sub(r"\n\s*\n", "\n", b"".join([*kept, data[position:]]).decode()).strip()


def literals(text: str) -> tuple[list[int], list[str]]:
    """The numbers and the short texts that the code compares with, which is where its behaviour turns."""
    numbers: dict[int, None] = {}
    texts: dict[str, None] = {}
    for node in _walk(_parse(text)):
        if node.type == "decimal_integer_literal" and 1 < (number := int(re.sub(r"\D", "", _text(node)))) < 2**62:
            numbers[number] = None
        elif node.type in ("string_literal", "character_literal") and re.fullmatch(r".[^\s\\]{1,12}.", _text(node)):
            texts[_text(node)[1:-1]] = None
    return list(numbers)[:MOST_LITERALS], list(texts)[:MOST_LITERALS]


def wrappable(path: str, text: str) -> bool:
    """Interfaces, enums and exceptions are shared with callers, so an adapter cannot stand in for them."""
    name = PurePosixPath(path).stem
    classes = (node for node in _parse(text).children if node.type == "class_declaration")
    return not name.endswith(("Exception", "Error")) and name in (
        _text(node.child_by_field_name("name")) for node in classes
    )


def prefixed(text: str, names: Collection[str], prefix: str) -> str:
    data = bytearray(text.encode())
    for node in reversed([node for node in _walk(_parse(text)) if node.type in NAMES and _text(node) in names]):
        data[node.start_byte : node.start_byte] = prefix.encode()
    return data.decode()


def _parse(text: str) -> Node:
    return Parser(JAVA).parse(text.encode()).root_node


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _walk(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)
