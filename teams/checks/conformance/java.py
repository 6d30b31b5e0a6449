"""Reads Java: calls, Spring's mapping annotations and JPA entities."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import tree_sitter_java
from tree_sitter import Language, Node, Parser

from teams.checks.conformance import names, strings
from teams.checks.conformance.inventory import (
    ANY_METHOD,
    UNKNOWN,
    Inventory,
    Place,
    Route,
    StoreUse,
    TableUse,
    Unit,
    Unreadable,
    Use,
    join_paths,
)

JAVA = Language(tree_sitter_java.language())
LONGEST_STRING = 100_000
TYPES = ("class_declaration", "interface_declaration", "enum_declaration", "record_declaration")
FIELDS = ("field_declaration", "constant_declaration")
BLOCKS = ("block", "constructor_body", "for_statement", "switch_block_statement_group")
MAPPINGS = {f"{verb}Mapping": verb.upper() for verb in ("Get", "Post", "Put", "Patch", "Delete")}
NOT_COLUMNS = {"Transient", "OneToMany", "ManyToMany", "ElementCollection"}
REDIS = re.compile(r"(Jedis|JedisPooled|JedisCluster|UnifiedJedis|\w*RedisTemplate|RedissonClient|RedisCommands)$")
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "s": " ", "\n": ""}


def read(files: Mapping[str, bytes], code: Inventory) -> None:
    program = _Program()
    for path, data in files.items():
        root = Parser(JAVA).parse(data).root_node
        if root.has_error:
            broken = next((node for node in _walk(root) if node.is_error or node.is_missing), root)
            fault = f"`{broken.type}` is missing" if broken.is_missing else f"cannot read `{_text(broken)[:60]}`"
            code.unreadable.append(
                Unreadable(f"It is not valid Java: {fault}.", Place(path, broken.start_point[0] + 1))
            )
        else:
            code.units += program.add(path, root)
    for owner in program.types.values():
        try:
            code.routes += _routes(program, owner)
            code.tables += _tables(program, owner)
            _read_body(program, owner, code)
        except RecursionError:
            code.unreadable.append(Unreadable("It is nested too deeply to read.", owner.at(owner.node)))


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def _name(node: Node) -> str:
    return _text(node.child_by_field_name("name"))


def _walk(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)


def _members(node: Node) -> list[Node]:
    body = node.child_by_field_name("body")
    found = body.named_children if body else []
    return found + [inner for each in found if each.type == "enum_body_declarations" for inner in each.named_children]


def _modifiers(node: Node) -> list[Node]:
    return next((child.children for child in node.children if child.type == "modifiers"), [])


def _annotations(node: Node) -> dict[str, dict[str, list[Node]]]:
    """Each annotation's arguments by name, with a single value as a list of one."""
    found: dict[str, dict[str, list[Node]]] = {}
    for annotation in (each for each in _modifiers(node) if each.type.endswith("annotation")):
        arguments = found[_name(annotation).rpartition(".")[2]] = {}
        given = annotation.child_by_field_name("arguments")
        for argument in given.named_children if given else ():
            value = argument.child_by_field_name("value") if argument.type == "element_value_pair" else argument
            if value and not value.is_extra:
                values = value.named_children if value.type == "element_value_array_initializer" else [value]
                arguments[_text(argument.child_by_field_name("key")) or "value"] = [v for v in values if not v.is_extra]
    return found


def _variables(declaration: Node) -> dict[str, Node]:
    """What a declaration or a parameter declares: for each name, the node that carries it."""
    declared = declaration.children_by_field_name("declarator") or [declaration]
    return {_name(each): each for each in declared}


def _is_data(node: Node) -> bool:
    if node.type != "class_declaration":
        return node.type != "interface_declaration"
    if _name(node).endswith(("Exception", "Error")) or {"Entity", "Embeddable", "Data"} & _annotations(node).keys():
        return True
    fields = {name.lower() for member in _members(node) if member.type in FIELDS for name in _variables(member)}
    methods = {_name(member) for member in _members(node) if member.type == "method_declaration"}
    others = methods - {"equals", "hashCode", "toString"}
    return bool(fields) and all(re.sub("^(get|set|is)", "", method).lower() in fields for method in others)


@dataclass(eq=False)
class _Type:
    name: str
    node: Node
    unit: Unit
    package: str
    imports: list[str]
    outer: "_Type | None"

    def at(self, node: Node) -> Place:
        return Place(self.unit.path, node.start_point[0] + 1)

    @cached_property
    def fields(self) -> dict[str, Node]:
        components = self.node.child_by_field_name("parameters")
        declarations = [member for member in _members(self.node) if member.type in FIELDS]
        declarations += components.named_children if components else []
        return {name: node for declaration in declarations for name, node in _variables(declaration).items()}

    @cached_property
    def methods(self) -> dict[str, Node]:
        return {_name(member): member for member in _members(self.node) if member.type == "method_declaration"}


class _Program:
    """Every type in a project, and the type of an expression as far as declarations tell."""

    def __init__(self) -> None:
        self.types: dict[str, _Type] = {}
        self._strings: dict[Node, str] = {}
        self._results: dict[Node, str] = {}

    def add(self, path: str, root: Node) -> list[Unit]:
        def dotted(kind: str) -> list[str]:
            lines = (node.named_children for node in root.children if node.type == kind)
            return [".".join(_text(p) for p in parts if p.type.endswith(("identifier", "asterisk"))) for parts in lines]

        package, imports, units = "".join(dotted("package_declaration")), dotted("import_declaration"), []
        queue: list[tuple[Node, _Type | None]] = [(node, None) for node in root.children]
        for node, outer in queue:
            if node.type in TYPES:
                name = f"{outer.name if outer else package}.{_name(node)}".lstrip(".")
                # A nested record is data even where the class around it is not.
                unit = outer.unit if outer and not _is_data(node) else Unit(name, path, True, _is_data(node))
                units += [] if outer else [unit]
                self.types[name] = _Type(name, node, unit, package, imports, outer)
                queue += [(member, self.types[name]) for member in _members(node)]
        return units

    def qualified(self, written: str, owner: _Type) -> str:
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
    def _outwards(owner: _Type | None) -> Iterator[_Type]:
        while owner:
            yield owner
            owner = owner.outer

    def ancestry(self, owner: _Type) -> list[_Type]:
        found = [owner]
        for each in found:
            clauses = [
                c for c in each.node.children if c.type in ("superclass", "super_interfaces", "extends_interfaces")
            ]
            for listed in (child for clause in clauses for child in clause.named_children):
                for written in listed.named_children if listed.type == "type_list" else [listed]:
                    parent = self.types.get(self.qualified(_text(written), each))
                    if parent and parent not in found:
                        found.append(parent)
        return found

    def visible(self, member: str, owner: _Type) -> list[_Type]:
        """The types whose members a bare name can mean."""
        imported = (each.rpartition(".")[0] for each in owner.imports if each.endswith((f".{member}", ".*")))
        around = [each for outer in self._outwards(owner) for each in self.ancestry(outer)]
        return around + [self.types[name] for name in imported if name in self.types]

    def _variable(self, node: Node, owner: _Type) -> tuple[Node, _Type] | None:
        """The declaration of what a name or a field access means."""
        if node.type == "field_access":
            name = _text(node.child_by_field_name("field"))
            holder = self.types.get(self.type_of(node.child_by_field_name("object"), owner))
            homes = self.ancestry(holder) if holder else []
        else:
            name = _text(node)
            if local := _local(name, node):
                return local, owner
            homes = self.visible(name, owner)
        return next(((home.fields[name], home) for home in homes if name in home.fields), None)

    def receiver(self, call: Node, owner: _Type) -> str:
        if target := call.child_by_field_name("object"):
            return self.type_of(target, owner)
        return next((home.name for home in self.visible(_name(call), owner) if _name(call) in home.methods), "")

    def type_of(self, node: Node | None, owner: _Type) -> str:
        if node is None:
            return ""
        if node not in self._results:
            self._results[node] = ""
            self._results[node] = self._work_out(node, owner)
        return self._results[node]

    def _work_out(self, node: Node, owner: _Type) -> str:
        match node.type:
            case "this":
                return owner.name
            case "object_creation_expression" | "cast_expression":
                return self.qualified(_text(node.child_by_field_name("type")), owner)
            case "parenthesized_expression":
                return self.type_of(node.named_children[0], owner)
            case "method_invocation" if holder := self.types.get(self.receiver(node, owner)):
                for home in self.ancestry(holder):
                    if method := home.methods.get(_name(node)):
                        return self.qualified(_text(method.child_by_field_name("type")), home)
            case "identifier" | "field_access":
                if not (found := self._variable(node, owner)):
                    return self.qualified(_text(node), owner)
                variable, home = found
                written = _text(_declaration(variable).child_by_field_name("type"))
                if written == "var":
                    return self.type_of(variable.child_by_field_name("value"), home)
                return self.qualified(written, home)
        return ""

    def string(self, node: Node | None, owner: _Type) -> str:
        if node is None:
            return UNKNOWN
        if node not in self._strings:
            self._strings[node] = UNKNOWN
            self._strings[node] = self._spell(node, owner)[:LONGEST_STRING]
        return self._strings[node]

    def _spell(self, node: Node, owner: _Type) -> str:
        if node.type == "string_literal":
            quotes = 3 if _text(node).startswith('"""') else 1
            text = _text(node)[quotes:-quotes]
            return re.sub(r"\\(.)", lambda found: ESCAPES.get(found[1], found[1]), text, flags=re.DOTALL)
        parts = []
        while _is_sum(node):  # a loop, as generated code adds up thousands of strings
            parts.append(node.child_by_field_name("right"))
            node = node.children[0]
        if parts:
            return "".join(self.string(part, owner) for part in (node, *reversed(parts)))
        if node.type in ("identifier", "field_access") and (found := self._variable(node, owner)):
            return self.string(found[0].child_by_field_name("value"), found[1])
        return UNKNOWN


def _is_sum(node: Node | None) -> bool:
    return bool(node and node.type == "binary_expression" and _text(node.child_by_field_name("operator")) == "+")


def _declaration(variable: Node) -> Node:
    return variable.parent if variable.type == "variable_declarator" and variable.parent else variable


def _local(name: str, node: Node) -> Node | None:
    while (around := node.parent) and around.type not in TYPES:
        lists = (around.child_by_field_name("parameters"), around.child_by_field_name("resources"))
        declarations = [each for listed in lists if listed for each in listed.named_children]
        if around.type in BLOCKS:
            declarations += [each for each in around.named_children if each.type == "local_variable_declaration"]
        elif around.type == "enhanced_for_statement":
            declarations.append(around)
        for declaration in declarations:
            if declaration.start_byte <= node.start_byte and (found := _variables(declaration).get(name)):
                return found
        node = around
    return None


def _read_body(program: _Program, owner: _Type, code: Inventory) -> None:
    members = (member for member in _members(owner.node) if member.type not in TYPES)
    for node in (node for member in members for node in _walk(member)):
        if node.type == "method_invocation":
            target, called = program.receiver(node, owner), _name(node)
        elif node.type == "method_reference":
            target, called = program.type_of(node.children[0], owner), _text(node.children[-1])
        elif node.type == "object_creation_expression":
            target, called = program.type_of(node, owner), "new"
        else:
            if (node.type == "string_literal" or _is_sum(node)) and not _is_sum(node.parent) and not _is_jpql(node):
                strings.read(code, program.string(node, owner), owner.unit, owner.at(node))
            continue
        if target in program.types:
            if (unit := program.types[target].unit) != owner.unit:
                code.uses.append(Use(owner.unit, unit, owner.at(node), None if called == "new" else called))
        elif called not in ("new", "close") and (REDIS.search(target) or target.endswith("EntityManager")):
            code.store_uses.append(StoreUse(owner.unit, "redis" if REDIS.search(target) else "sql", owner.at(node)))


def _is_jpql(node: Node) -> bool:
    """It looks like SQL, and names classes and fields instead of tables and columns."""
    around = node.parent
    while around and around.type in ("element_value_pair", "annotation_argument_list", "argument_list"):
        around = around.parent
    if around is None or _name(around) not in ("Query", "createQuery"):
        return False
    return not re.search(r"nativeQuery\s*=\s*true", _text(around))


def _mapping(program: _Program, node: Node, owner: _Type) -> tuple[list[str], list[str]] | None:
    """The methods and paths of a class's or a method's mapping annotation."""
    for name, arguments in _annotations(node).items():
        if name in MAPPINGS or name == "RequestMapping":
            listed = [_text(each).rpartition(".")[2] for each in arguments.get("method", ())]
            paths = [program.string(each, owner) for each in arguments.get("value") or arguments.get("path", [])]
            paths = [re.sub(r"\{(\w+):[^/]*\}", r"{\1}", re.sub(r"\$\{[^}]*\}", UNKNOWN, path)) for path in paths]
            return [MAPPINGS[name]] if name in MAPPINGS else listed, paths or [""]
    return None


def _routes(program: _Program, owner: _Type) -> Iterator[Route]:
    if owner.node.type != "class_declaration" or any(each.type == "abstract" for each in _modifiers(owner.node)):
        return  # its mappings are served by the classes that inherit them, or belong to a client
    ancestry = program.ancestry(owner)
    shared, prefixes = next(filter(None, (_mapping(program, each.node, each) for each in ancestry)), ([], [""]))
    for home in ancestry:
        for member in (each for each in _members(home.node) if each.type == "method_declaration"):
            if mapping := _mapping(program, member, home):
                for method, prefix, path in product(mapping[0] + shared or [ANY_METHOD], prefixes, mapping[1]):
                    yield Route(method, join_paths(prefix, path), home.at(member))


def _named(program: _Program, node: Node, owner: _Type, *annotations: str) -> str:
    found = _annotations(node)
    given = (value for name in annotations for value in found.get(name, {}).get("name", ()))
    return next((program.string(value, owner).strip('"`') for value in given), "")


def _tables(program: _Program, owner: _Type) -> Iterator[TableUse]:
    if "Entity" in _annotations(owner.node):
        name = _named(program, owner.node, owner, "Table", "Entity") or names.snake(_name(owner.node))
        yield TableUse(name, tuple(_columns(program, owner)), owner.at(owner.node))


def _columns(program: _Program, owner: _Type) -> Iterator[str]:
    """Named as Spring Boot names them, in snake case unless an annotation on the field or its getter says otherwise."""
    for home in program.ancestry(owner):
        for name, variable in home.fields.items():
            declaration, getter = _declaration(variable), home.methods.get(f"get{name[:1].upper()}{name[1:]}")
            notes = _annotations(declaration) | (_annotations(getter) if getter else {})
            if declaration.type == "constant_declaration" or notes.keys() & NOT_COLUMNS:
                continue
            if "mappedBy" in notes.get("OneToOne", {}) or {"static", "transient"} & {
                *map(_text, _modifiers(declaration))
            }:
                continue
            inner = program.types.get(program.qualified(_text(declaration.child_by_field_name("type")), home))
            if inner and "Embeddable" in _annotations(inner.node):
                yield from _columns(program, inner)
                continue
            given = (_named(program, each, home, "Column", "JoinColumn") for each in (declaration, getter) if each)
            suffix = "_id" if notes.keys() & {"ManyToOne", "OneToOne"} else ""
            yield next(filter(None, given), names.snake(name) + suffix)
