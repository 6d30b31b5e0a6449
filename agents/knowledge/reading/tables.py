"""Tables. Each row carries its columns' names, so that it makes sense wherever a passage begins."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from itertools import islice, zip_longest

from python_calamine import CalamineWorkbook, PasswordError, SheetVisibleEnum

from agents.knowledge.reading.decoding import decode
from agents.knowledge.reading.passages import Piece, Unreadable, tidy

SEPARATORS = "\t;,|"
SAMPLE_ROWS = 200
HEADER_WITHIN = 20

_declared = re.compile(r'"?sep=(.)"?\s*?[\r\n]', re.IGNORECASE)
_figure = re.compile(r"\W*\d[\d\W]*")


def separated(content: bytes) -> Iterator[Piece]:
    text = decode(content)
    csv.field_size_limit(len(text) + 1)
    if declared := _declared.match(text):  # Excel shows no row for this line
        text, separator = text[declared.end() :].removeprefix("\n"), declared[1]
    else:
        separator = max(SEPARATORS, key=lambda each: _regularity(text, each))
    rows: list[list[str]] = []
    try:
        for row in _parse(text, separator, strict=True):
            rows.append(row)
    except csv.Error as error:
        raise Unreadable(f"Row {len(rows) + 1} has a quotation mark that is not closed or doubled ({error}).") from None
    for number, line in labelled(rows):
        yield Piece(line, unit="row", number=number)


def _parse(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many rows agree on a width. csv.Sniffer gives up on a title or a ragged row."""
    widths = Counter(len(row) for row in islice(_parse(text, separator), SAMPLE_ROWS) if len(row) > 1)
    return max(((rows, width) for width, rows in widths.items()), default=(0, 0))


def workbook(content: bytes) -> Iterator[Piece]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except PasswordError:
        raise Unreadable("The workbook is protected by a password. Save a copy without one and upload that.") from None
    for about in book.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible:
            continue
        sheet = book.get_sheet_by_name(about.name)
        rows = [list(map(_shown, row)) for row in sheet.to_python(skip_empty_area=False)]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        for number, line in labelled(rows):
            yield Piece(line, about.name, f"sheet {about.name}", "row", number)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # as many digits as Excel keeps
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)


def labelled(table: Sequence[Sequence[str]]) -> Iterator[tuple[int, str]]:
    """Each row that holds anything, with its number. Titles above the header stay as they are."""
    rows = [(number, cells) for number, row in enumerate(table, 1) if any(cells := list(map(tidy, row)))]
    if not rows:
        return
    at = _header([cells for _, cells in rows[:SAMPLE_ROWS]])
    names = rows[at][1] if at is not None and at < len(rows) - 1 else []
    for index, (number, cells) in enumerate(rows):
        if not names or at is None or index < at:
            yield number, " | ".join(filter(None, cells))
        elif cells != names:
            pairs = zip_longest(names, cells, fillvalue="")
            yield number, " | ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell)


def _header(rows: list[list[str]]) -> int | None:
    """The first row that reaches as far to the right as most do, unless it plainly holds data."""
    reaches = [max(column for column, cell in enumerate(row) if cell) for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    wide = Counter(reach for reach, count in zip(reaches, filled, strict=True) if count > 1)
    if not wide:
        return 0
    usual = max(wide, key=lambda reach: (wide[reach], reach))
    for index, row in enumerate(rows[:HEADER_WITHIN]):
        if reaches[index] >= usual and (filled[index] > 1 or not row[0]) and 2 * filled[index] >= max(filled) - 1:
            if not _has_figures(row):
                return index
            if index and filled[index - 1] > max(1, filled[index] / 2) and not _has_figures(rows[index - 1]):
                return index - 1  # a header whose last columns have no names
            return index if all(re.match(r"(19|20)\d\d\b", cell) for cell in filter(_figure.fullmatch, row)) else None
    return None


def _has_figures(row: list[str]) -> bool:
    return any(map(_figure.fullmatch, row))
