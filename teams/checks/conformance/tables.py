"""Does the code keep the designed tables and columns, and no others?"""

from collections.abc import Iterator, Sequence

from teams.checks.conformance import names
from teams.checks.conformance.findings import Finding, Severity
from teams.checks.conformance.inventory import Inventory, TableUse
from teams.checks.design import Table


def review(designed: Sequence[Table], code: Inventory) -> Iterator[Finding]:
    if not designed:
        return
    table_of = {use: _table_for(use, designed) for use in (*code.tables, *code.queries)}
    for table in designed:
        definitions = [use for use in code.tables if table_of[use] == table]
        queries = [use for use in code.queries if table_of[use] == table]
        if definitions:
            yield from _defined(table, definitions)
        elif queries:
            message = f"The code queries the table {table.name}, and no definition of it was found to check."
            yield Finding.of(Severity.NOTE, "table", message, queries[0].at)
        else:
            yield Finding(Severity.MAJOR, "table", f"The table {table.name} is in the design and not in the code.")
        known = {names.styleless(column) for column in table.columns}
        for use in (*definitions, *queries):
            for column in use.columns:
                if names.styleless(column) not in known:
                    known.add(names.styleless(column))
                    message = f"The column {table.name}.{column} is not in the design."
                    yield Finding.of(Severity.MINOR, "column", message, use.at)
    extra = {use.name.lower(): use for use, table in reversed(table_of.items()) if table is None}
    for use in extra.values():
        yield Finding.of(Severity.MINOR, "table", f"The table {use.name} is not in the design.", use.at)


def _table_for(use: TableUse, designed: Sequence[Table]) -> Table | None:
    exact = (table for table in designed if table.name.lower() == use.name.lower())
    alike = (table for table in designed if names.loose(table.name) in (names.loose(use.name), names.loose(use.model)))
    return next(exact, None) or next(alike, None)


def _defined(table: Table, definitions: Sequence[TableUse]) -> Iterator[Finding]:
    first = definitions[0]
    if first.name.lower() != table.name.lower():
        yield Finding.of(Severity.NOTE, "table", f"The table {table.name} is named {first.name} in the code.", first.at)
    written = {names.styleless(column): column for use in definitions for column in use.columns}
    for column in table.columns:
        spelled = written.get(names.styleless(column))
        if spelled is None:
            message = f"The column {table.name}.{column} is in the design and not in the code."
            yield Finding.of(Severity.MAJOR, "column", message, first.at)
        elif spelled.lower() != column.lower():
            message = f"The column {table.name}.{column} is spelled {spelled} in the code."
            yield Finding.of(Severity.NOTE, "column", message, first.at)
