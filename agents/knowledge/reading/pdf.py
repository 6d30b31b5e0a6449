import re

import pypdfium2  # type: ignore[import-untyped]
from pypdfium2 import raw

from agents.knowledge.reading.passages import Piece, Unreadable
from agents.language import HAN

MAX_PAGES = 5000
STAMP_CHARACTERS = 30  # scanners add a page number or their own name as real text
LISTED = 20

_wrapped = re.compile(f"(?<=[{HAN}])\r\n(?=[{HAN}])")


def read(content: bytes) -> tuple[list[Piece], str]:
    """The text of each page, and a warning that names the pages which are only pictures."""
    try:
        document = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("The PDF is protected by a password. Save a copy without one and upload that.") from None
        raise
    if len(document) > MAX_PAGES:
        raise Unreadable(f"The PDF has {len(document):,} pages, over the limit of {MAX_PAGES:,}. Split it.")
    pieces, scanned = [], []
    for number, page in enumerate(document, 1):
        text = page.get_textpage().get_text_range().strip()
        if len(text) < STAMP_CHARACTERS and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
            scanned.append(str(number))
        if text:
            pieces.append(Piece(_wrapped.sub("", text), part=f"page {number}"))
        page.close()
    if scanned and (not pieces or len(scanned) == len(document)):
        raise Unreadable("The PDF is scanned: its pages are pictures, not text. Run text recognition (OCR) on it.")
    pages = ", ".join(scanned[:LISTED]) + (f" and {len(scanned) - LISTED} more" if len(scanned) > LISTED else "")
    return pieces, pages and f"Pages that are pictures cannot be searched without text recognition (OCR): {pages}."
