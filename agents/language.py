"""Telling Chinese from English, for headings and prompts."""

import re
from typing import Literal

Language = Literal["en", "zh"]
HAN = "\u3400-\u9fff"
SAMPLE = 4000

_han = re.compile(f"[{HAN}]")
_kana = re.compile("[\u3040-\u30ff]")
_word = re.compile("[A-Za-z]+")


def of(text: str) -> Language:
    """Chinese requests often quote English names and code, so a character weighs as much as two words."""
    sample = text[:SAMPLE]
    if sample.isascii():
        return "en"
    han = len(_han.findall(sample))
    is_japanese = 5 * len(_kana.findall(sample)) > han
    return "zh" if han and not is_japanese and 2 * han > len(_word.findall(sample)) else "en"
