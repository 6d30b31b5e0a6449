"""Finding the names of a table's columns among its first rows, none of which is empty."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, zip_longest

WITHIN = 20
UNIT_LENGTH = 10

Row = list[str]
_figure = re.compile(r"\W*\d[\d\W]*")
_year = re.compile(r"(19|20)\d\d\b")


def find(rows: list[Row]) -> int | None:
    """The first row that reaches as far to the right as most do, unless it plainly holds data."""
    reaches = [max(column for column, cell in enumerate(row) if cell) for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    wide = Counter(reach for reach, count in zip(reaches, filled, strict=True) if count > 1)
    usual = max(wide, key=lambda reach: (wide[reach], reach), default=0)
    for at, row in enumerate(rows[:-1][:WITHIN]):
        if reaches[at] < usual or 2 * filled[at] < max(filled) - 1:
            continue
        if figures := _figures(row):
            if at and filled[at - 1] > max(1, filled[at] / 2) and not _figures(rows[at - 1]):
                return at - 1  # its last columns have no names
            return at if all(map(_year.match, figures)) else None
        spans_columns = "" in row[1 : reaches[at + 1] + 1] and filled[at + 1] > filled[at]
        is_over_header = spans_columns and not _figures(rows[at + 1]) and at + 2 < len(rows)
        return at + 1 if is_over_header else at
    return None


def names(rows: list[Row], at: int) -> tuple[Row, int]:
    """The columns' names, with groups from the row above and units from the row below, and where the data starts."""
    found = rows[at]
    named = list(filter(None, found))
    if at and len(set(named)) < len(named):
        above = rows[at - 1] + [""] * len(found)
        groups: Iterable[str] = accumulate(above, lambda left, cell: cell or left)
        pairs = zip(found, groups, strict=False)
        found = [f"{group} {name}".lstrip() if name not in ("", group) else name for name, group in pairs]
    if at + 2 < len(rows) and _are_units(rows[at + 1], rows[at + 2]):
        units = zip_longest(found, rows[at + 1], fillvalue="")
        return [f"{name} ({unit.strip('()[]')})" if unit.strip("-") else name for name, unit in units], at + 2
    return found, at + 1


def _are_units(row: Row, below: Row) -> bool:
    over = [(cell, under) for cell, under in zip_longest(row, below, fillvalue="") if cell]
    return not _figures(row) and all(len(cell) <= UNIT_LENGTH and _figure.fullmatch(under) for cell, under in over)


def _figures(row: Row) -> Row:
    return list(filter(_figure.fullmatch, row))
