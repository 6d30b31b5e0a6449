"""Text with headings. Markdown and Word become HTML first, so that one reader finds headings and tables."""

import io
import re
from collections.abc import Iterator

import mammoth  # type: ignore[import-untyped]
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from agents.knowledge.reading import tables
from agents.knowledge.reading.passages import Piece, tidy

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
UNSEEN = ["script", "style", "template", "noscript", "nav", "svg", "iframe"]
BLOCKS = (
    "address, article, aside, blockquote, br, caption, dd, details, div, dt, figcaption, footer, header, hr, li,"
    "main, p, pre, section, summary, table, td, th, tr"
)
BREAK = "\u2029"
MAX_SPAN = 100

_front_matter = re.compile(r"\A---\s*?\n((?:\w[\w-]*:.*\n(?:[ \t-].*\n)*?)+)---\s*?\n")


def plain(text: str) -> Iterator[Piece]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        yield Piece(line, unit="line", number=number)


def markdown(text: str) -> Iterator[Piece]:
    text = io.StringIO(text, newline=None).read()
    text = _front_matter.sub(r"\1\n", text)  # its closing dashes would make it a heading
    return html(MarkdownIt("commonmark").enable("table").render(text))


def word(content: bytes) -> Iterator[Piece]:
    styles = "p[style-name='Title'] => h1:fresh"
    return html(mammoth.convert_to_html(io.BytesIO(content), style_map=styles, convert_image=lambda _: []).value)


def html(markup: str) -> Iterator[Piece]:
    try:
        tree = LexborHTMLParser(markup)
    except SelectolaxError:  # any text is HTML, so only memory can fail
        raise MemoryError from None
    tree.strip_tags(UNSEEN)
    for block in tree.css(BLOCKS):
        block.insert_before(BREAK)
        block.insert_after(BREAK)
    above: dict[str, str] = {}
    path, bare = "", ""  # `bare` is the last heading's tag, until some text follows it
    for tag, text in _parts(tree.body):
        if not (text := tidy(text)):
            continue
        if bare and tag and tag <= bare:  # people set whole sentences as headings, which no passage would then hold
            yield Piece(above[bare], path)
        bare = tag
        if tag:
            above = {level: words for level, words in above.items() if level < tag} | {tag: text}
            path = " > ".join(above.values())
        else:
            yield Piece(text, path)
    if bare:
        yield Piece(above[bare], path)


def _parts(body: LexborNode | None) -> Iterator[tuple[str, str]]:
    """Headings with their tags, and paragraphs and rows with none. Not recursive, as unclosed tags nest deeply."""
    waiting, held = [body] if body else [], []
    while waiting:
        node = waiting.pop()
        if node.is_text_node:
            held.append(node.text_content or "")
        elif node.tag in HEADINGS:
            yield from _paragraphs(held)
            yield str(node.tag), node.text()
        elif node.tag == "table" and _holds_data(node):
            held += [caption.text() for caption in node.css("caption")]
            yield from _paragraphs(held)
            yield from (("", text) for _, text in tables.labelled(list(_rows(node))))
        else:
            waiting += reversed(list(node.iter(include_text=True)))
    yield from _paragraphs(held)


def _paragraphs(held: list[str]) -> list[tuple[str, str]]:
    text = "".join(held)
    held.clear()
    return [("", paragraph) for paragraph in text.split(BREAK)]


def _holds_data(table: LexborNode) -> bool:
    """As opposed to laying out a page."""
    holds_sections = any(cell.css_first("table, h1, h2, h3") for cell in table.css("td"))
    return not holds_sections and table.attributes.get("role") != "presentation"


def _rows(table: LexborNode) -> Iterator[list[str]]:
    hanging: dict[int, tuple[int, str]] = {}  # by column: the last row that a merged cell reaches, and its text
    for number, row in enumerate(table.css("tr")):
        cells = {column: text for column, (last, text) in hanging.items() if last >= number}
        column = 0
        for cell in row.css("td, th"):
            while column in cells:
                column += 1
            for offset in range(_span(cell, "colspan")):
                cells[column + offset] = "" if offset else cell.text()
            hanging[column] = number + _span(cell, "rowspan") - 1, cells[column]
        yield [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]


def _span(cell: LexborNode, name: str) -> int:
    value = (cell.attributes.get(name) or "").strip()[:9]
    return min(max(int(value), 1), MAX_SPAN) if value.isdecimal() else 1
