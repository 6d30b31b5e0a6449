"""Reads Java: calls, routes and tables."""

from collections.abc import Mapping
from itertools import islice

from teams.checks.conformance import strings
from teams.checks.conformance.inventory import MOST_ROUTES, Inventory, Place, StoreUse, Unreadable, Use
from teams.checks.conformance.java import routes, stores
from teams.checks.conformance.java.program import Program, Type
from teams.checks.conformance.java.syntax import TYPES, is_sum, members_of, name_of, parse, text_of, walk


def read(files: Mapping[str, bytes], code: Inventory) -> None:
    program = Program()
    for path, data in files.items():
        root = parse(data)
        if root.has_error:
            broken = next((node for node in walk(root) if node.is_error or node.is_missing), root)
            fault = f"`{broken.type}` is missing" if broken.is_missing else f"cannot read `{text_of(broken)[:60]}`"
            code.unreadable.append(
                Unreadable(f"It is not valid Java: {fault}.", Place(path, broken.start_point[0] + 1))
            )
        else:
            code.units += program.add(path, root)
    for owner in program.types.values():
        try:
            code.routes += islice(routes.of(program, owner), MOST_ROUTES)
            code.tables += stores.tables_of(program, owner)
            _read_body(program, owner, code)
        except RecursionError:
            code.unreadable.append(Unreadable("It is nested too deeply to read.", owner.at(owner.node)))


def _read_body(program: Program, owner: Type, code: Inventory) -> None:
    members = (member for member in members_of(owner.node) if member.type not in TYPES)
    for node in (node for member in members for node in walk(member)):
        if node.type == "method_invocation":
            target, called = program.receiver(node, owner), name_of(node)
        elif node.type == "method_reference":
            target, called = program.type_of(node.children[0], owner), text_of(node.children[-1])
        elif node.type == "object_creation_expression":
            target, called = program.type_of(node, owner), "new"
        else:
            if (node.type == "string_literal" or is_sum(node)) and not is_sum(node.parent) and not stores.is_jpql(node):
                strings.read(code, program.string(node, owner), owner.unit, owner.at(node))
            continue
        if target in program.types:
            if (unit := program.types[target].unit) != owner.unit:
                code.uses.append(Use(owner.unit, unit, owner.at(node), None if called == "new" else called))
        elif store := stores.behind(target, called):
            code.store_uses.append(StoreUse(owner.unit, store, owner.at(node)))
