"""Tables. Each row carries its columns' names, so that it makes sense wherever a passage begins."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from itertools import chain, islice, repeat

from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetVisibleEnum

from agents.knowledge.reading import headers
from agents.knowledge.reading.passages import Piece, Unreadable, tidy

SEPARATORS = "\t;,|"
SAMPLE_ROWS = 200

_declared = re.compile(r'"?sep=(.)"?\s*?[\r\n]', re.IGNORECASE)
# A cell's formula with no value after it, which the library takes for an empty cell. As `str`, the value is empty text.
_uncalculated = re.compile(
    rb'<c(?![^<>]*"str")\b[^<>]*>\s*<f\b[^<>]*(?:/>|>[^<]*</f>)\s*(?:(?:<v\s*/>|<v></v>)\s*)?</c>'
)


def separated(text: str) -> Iterator[Piece]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text) + 1))  # the whole process shares it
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


def workbook(content: bytes) -> tuple[Iterator[Piece], str]:
    """The visible sheets' rows, and a warning that counts what is left out."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except PasswordError:
        raise Unreadable("The workbook is protected by a password. Save a copy without one and upload that.") from None
    visible = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
    warnings = []
    if hidden := len(book.sheet_names) - len(visible):
        warnings.append(f"Hidden sheets are left out, and this workbook has {hidden}.")
    if formulas := _formulas_without_values(content):
        warnings.append(
            f"Formulas that were never calculated are left out, and this workbook has {formulas:,}. "
            "Save it from a spreadsheet program and upload it again."
        )
    return _rows(book, visible), " ".join(warnings)


def _formulas_without_values(content: bytes) -> int:
    if not content.startswith(b"PK"):  # the old format has a value for each
        return 0
    archive = zipfile.ZipFile(io.BytesIO(content))
    sheets = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/"))
    return sum(1 for sheet in sheets for _ in _uncalculated.finditer(sheet))


def _rows(book: CalamineWorkbook, sheets: list[str]) -> Iterator[Piece]:
    for name in sheets:
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        except CalamineError as error:
            raise Unreadable(f"The sheet {name} is damaged, or has cells far from the rest: {error}") from None
        rows = [list(map(_shown, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        for number, line in labelled(rows):
            yield Piece(line, name, f"sheet {name}", "row", number)


def _shown(value: object) -> str:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, float):
        return f"{value:.15g}"  # as many digits as Excel keeps
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)


def labelled(table: Sequence[Sequence[str]]) -> Iterator[tuple[int, str]]:
    """Each row that holds anything, with its number. Titles above the header stay as they are."""
    rows = [(number, cells) for number, row in enumerate(table, 1) if any(cells := list(map(tidy, row)))]
    top = [cells for _, cells in rows[:SAMPLE_ROWS]]
    at = headers.find(top) if len(rows) > 1 else None
    for number, cells in rows[:at]:
        yield number, " | ".join(filter(None, cells))
    if at is None:
        return
    names, first = headers.names(top, at)
    for number, cells in rows[first:]:
        if cells != top[at]:  # reports repeat their header on each page
            pairs = zip(chain(names, repeat("")), cells, strict=False)
            yield number, " | ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell)
