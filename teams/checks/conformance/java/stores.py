"""The tables of JPA, and the calls that reach a database or Redis."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from teams.checks.conformance import names
from teams.checks.conformance.inventory import (
    Store,
    TableUse,
)
from teams.checks.conformance.java.program import Program, Type
from teams.checks.conformance.java.syntax import (
    annotations_of,
    declaration_of,
    modifiers_of,
    name_of,
    text_of,
)

NOT_COLUMNS = {"Transient", "OneToMany", "ManyToMany", "ElementCollection"}
REDIS = re.compile(r"(Jedis|JedisPooled|JedisCluster|UnifiedJedis|RedisTemplate|RedissonClient|RedisCommands)$")


def behind(type: str, called: str) -> Store | None:
    if called in ("new", "close"):
        return None
    return "redis" if REDIS.search(type) else "sql" if type.endswith("EntityManager") else None


def is_jpql(node: Node) -> bool:
    """It looks like SQL, and names classes and fields instead of tables and columns."""
    around = node.parent
    while around and around.type in ("element_value_pair", "annotation_argument_list", "argument_list"):
        around = around.parent
    if around is None or name_of(around) not in ("Query", "createQuery"):
        return False
    return not re.search(r"nativeQuery\s*=\s*true", text_of(around))


def tables_of(program: Program, owner: Type) -> Iterator[TableUse]:
    if "Entity" in annotations_of(owner.node):
        name = _named(program, owner.node, owner, "Table", "Entity") or names.snake(name_of(owner.node))
        yield TableUse(name, tuple(_columns(program, owner)), owner.at(owner.node))


def _columns(program: Program, owner: Type) -> Iterator[str]:
    """Named as Spring Boot names them, in snake case unless an annotation on the field or its getter says otherwise."""
    for home in program.ancestry(owner):
        for name, variable in home.fields.items():
            declaration, getter = declaration_of(variable), home.methods.get(f"get{name[:1].upper()}{name[1:]}")
            notes = annotations_of(declaration) | (annotations_of(getter) if getter else {})
            if declaration.type == "constant_declaration" or notes.keys() & NOT_COLUMNS:
                continue
            if "mappedBy" in notes.get("OneToOne", {}) or {"static", "transient"} & {
                *map(text_of, modifiers_of(declaration))
            }:
                continue
            inner = program.types.get(program.qualified(text_of(declaration.child_by_field_name("type")), home))
            if inner and "Embeddable" in annotations_of(inner.node):
                yield from _columns(program, inner)
                continue
            given = (_named(program, each, home, "Column", "JoinColumn") for each in (declaration, getter) if each)
            suffix = "_id" if notes.keys() & {"ManyToOne", "OneToOne"} else ""
            yield next(filter(None, given), names.snake(name) + suffix)


def _named(program: Program, node: Node, owner: Type, *annotations: str) -> str:
    found = annotations_of(node)
    given = (value for name in annotations for value in found.get(name, {}).get("name", ()))
    return next((program.string(value, owner).strip('"`') for value in given), "")
