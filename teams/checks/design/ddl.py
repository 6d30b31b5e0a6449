"""SQL that defines tables, in the dialect of PostgreSQL, MySQL or SQLite."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from teams.checks.design.parts import Rejected, Table

DIALECTS = ("postgres", "mysql", "sqlite")

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it would log tenants' SQL whenever it meets a rare statement


def parse(text: str) -> tuple[Table, ...]:
    parsed = statements(text)
    found = tables(parsed)
    errors = [*_stray_commas(text), *_mistakes(parsed, found)]
    if errors or not found:
        raise Rejected(errors or ["It has no CREATE TABLE. Leave it empty if nothing is kept in SQL."])
    return tuple(found)


def statements(text: str) -> list[exp.Expr]:
    """Parse in the first dialect that fits. The error is from the one that got furthest."""
    failures: list[tuple[tuple[int, int], str]] = []
    for dialect in DIALECTS:
        try:
            parsed = [statement for statement in sqlglot.parse(text, dialect) if statement]
        except SqlglotError as error:
            failures.append(_failure(error))
            continue
        if unread := next(filter(_is_unread_table, parsed), None):
            advice = "Check its commas and brackets, and that it ends with a semicolon."
            failures.append(((0, 1), f"Cannot read `{' '.join(unread.sql().split())[:120]}`. {advice}"))
        else:
            return parsed
    raise Rejected([max(failures, key=lambda failure: failure[0])[1]])


def _failure(error: SqlglotError) -> tuple[tuple[int, int], str]:
    if not (isinstance(error, ParseError) and error.errors):
        return (0, 0), f"A quote or comment is not closed. {str(error)[:200]}"
    first = error.errors[0]
    near = " ".join(f"{first['start_context'][-40:]}{first['highlight']}".split())
    return (first["line"], first["col"]), f"Line {first['line']}, at the end of `{near}`: {first['description'][:150]}."


def _is_unread_table(statement: exp.Expr) -> bool:
    """sqlglot keeps what it cannot parse as an opaque command."""
    return isinstance(statement, exp.Command) and statement.sql().upper().split()[:2] == ["CREATE", "TABLE"]


def tables(parsed: Sequence[exp.Expr]) -> list[Table]:
    found: list[Table] = []
    for statement in parsed:
        if isinstance(statement, exp.Create) and statement.kind == "TABLE" and isinstance(statement.this, exp.Schema):
            columns = [each for each in statement.this.expressions if isinstance(each, exp.ColumnDef | exp.Identifier)]
            found.append(Table(statement.this.this.name, tuple(column.name for column in columns)))
        elif isinstance(statement, exp.Alter):
            added = tuple(column.name for column in statement.find_all(exp.ColumnDef))
            name = statement.this.name.lower()
            found = [Table(each.name, each.columns + added) if each.name.lower() == name else each for each in found]
    return found


def _stray_commas(text: str) -> Iterator[str]:
    """sqlglot forgives them, and no database does."""
    with suppress(SqlglotError):  # the text is in a dialect that quotes in another way
        for token, following in pairwise(sqlglot.tokenize(text, "sqlite")):
            if token.token_type == TokenType.COMMA and following.token_type in (TokenType.R_PAREN, TokenType.COMMA):
                yield f"Line {token.line}: a comma has nothing after it."


def _mistakes(parsed: Sequence[exp.Expr], found: Sequence[Table]) -> Iterator[str]:
    known: dict[str, list[str]] = {}
    for table in found:
        if table.name.lower() in known:
            yield f"The table {table.name} is created twice."
        columns = known[table.name.lower()] = [column.lower() for column in table.columns]
        if not columns:
            yield f"The table {table.name} has no columns."
        repeated = (column for column, times in Counter(columns).items() if times > 1)
        yield from (f"The table {table.name} has the column {column} twice." for column in repeated)
    for statement in parsed:
        if isinstance(statement, exp.Condition | exp.Alias):
            yield f"`{statement.sql()[:80]}` is not a statement. Start a comment with `--`."
        for name, wanted in _mentions(statement):
            if name.lower() not in known:
                yield f"A key, index or change refers to the table {name}, which is not created."
            else:
                absent = (column for column in wanted if column.lower() not in known[name.lower()])
                yield from (f"A key or index refers to {name}.{column}, which is not a column." for column in absent)


def _mentions(statement: exp.Expr) -> Iterator[tuple[str, list[str]]]:
    """The tables and columns that keys and indexes name."""
    if not isinstance(statement, exp.Create | exp.Alter) or statement.kind not in ("TABLE", "INDEX"):
        return
    if own := statement.this.find(exp.Table):
        yield own.name, []
        for key in statement.find_all(exp.PrimaryKey, exp.ForeignKey):
            yield own.name, [each.name for each in key.expressions if each.name]
        for index in statement.find_all(exp.Index):
            yield own.name, [column.name for column in index.find_all(exp.Column)]
    for reference in statement.find_all(exp.Reference):
        if target := reference.find(exp.Table):
            yield target.name, [column.name for column in reference.this.expressions]
