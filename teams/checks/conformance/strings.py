"""What a string in any language can tell: a path that may be routed by hand, or SQL."""

import re

from sqlglot import exp

from teams.checks.conformance.inventory import UNKNOWN, Inventory, Place, StoreUse, TableUse, Unit
from teams.checks.design import ddl
from teams.checks.design.parts import Rejected

# Not in title case, which is how a sentence such as "Select one from stock" starts.
OPENERS = "select insert update delete with create alter drop pragma begin"
SQL = re.compile(rf"\s*(--[^\n]*\n\s*)*({'|'.join([*OPENERS.split(), *OPENERS.upper().split()])})[\s;]")
PLACEHOLDER = re.compile(r"%(\(\w+\))?[sd]|#?\{\w*\}|\?\d*")
CATALOGUE = re.compile(r"sqlite_|pg_|information_schema|dual$", re.IGNORECASE)


def read(code: Inventory, text: str, unit: Unit, at: Place) -> None:
    if text.startswith(("/", "^/")):
        code.path_strings.setdefault(text, at)
    elif SQL.match(text) and read_sql(code, text, at):
        code.store_uses.append(StoreUse(unit, "sql", at))


def read_sql(code: Inventory, text: str, at: Place) -> bool:
    """Note the tables that it defines and queries. True if it queries any."""
    try:
        statements = ddl.statements(PLACEHOLDER.sub(UNKNOWN, text))
    except (Rejected, RecursionError):
        return False  # prose, or a fragment of a statement
    code.tables += [
        TableUse(each.name, each.columns, at) for each in ddl.tables(statements) if UNKNOWN not in each.name
    ]
    queries = [each for each in statements if isinstance(each, exp.Query | exp.Insert | exp.Update | exp.Delete)]
    found = [use for query in queries for use in _queried(query, at)]
    code.queries += [use for use in found if UNKNOWN not in use.name]
    return bool(found)


def _queried(query: exp.Expr, at: Place) -> list[TableUse]:
    made_up = {each.alias for each in query.find_all(exp.CTE, exp.Alias)} | {"rowid", "*"}
    tables = [each for each in query.find_all(exp.Table) if each.name and each.name not in made_up]
    alone = len({table.name for table in tables}) == 1
    found = []
    for table in tables:
        if not CATALOGUE.match(table.db or table.name):
            owners = (table.alias_or_name, "") if alone else (table.alias_or_name,)
            columns = [column.name for column in query.find_all(exp.Column) if column.table in owners]
            if isinstance(table.parent, exp.Schema):
                columns += [column.name for column in table.parent.expressions]
            real = (column for column in dict.fromkeys(columns) if column not in made_up and UNKNOWN not in column)
            found.append(TableUse(table.name, tuple(real), at))
    return found
