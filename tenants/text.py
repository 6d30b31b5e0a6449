"""Text that either database can store."""

from typing import Annotated

from pydantic import AfterValidator


def clean(text: str) -> str:
    """Drop NULs, which PostgreSQL refuses, and replace halves of surrogate pairs, which UTF-8 cannot hold."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\x00", "")


Clean = AfterValidator(clean)
Text = Annotated[str, Clean]
