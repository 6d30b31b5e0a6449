"""The terms by which text is indexed and asked for: stems of words, and Chinese characters alone and in pairs."""

import operator
import re
import threading
import unicodedata

import Stemmer  # type: ignore[import-not-found]

from agents.language import HAN

MAX_QUERY_CHARACTERS = 4000
MAX_QUERY_TERMS = 128
UNSPACED = f"{HAN}\u3040-\u30ff\uac00-\ud7af\U00020000-\U0003134f"

_run = re.compile(f"[{UNSPACED}]+")
_word = re.compile(f"[^\\W_{UNSPACED}]+")
_wrapped = re.compile(f"(?<=[{UNSPACED}])\\s+(?=[{UNSPACED}])")  # a line may end in the middle of a word
_silent = re.compile("[\u0300-\u036f\u00ad\u200b-\u200d\u2060\ufeff]|(?<=\\d),(?=\\d{3}\\b)")

# Documents seldom ask questions, so these words are rare in them, and would outweigh what the question is about.
_asking = re.compile(
    r"\b(?:a|about|am|an|and|any|are|as|at|be|been|but|by|can|could|did|do|does|for|from|get|had|has|have|how|i|if|in"
    r"|is|it|its|many|me|much|my|of|on|or|our|please|should|so|tell|that|the|their|there|these|they|this|to|was|we"
    r"|were|what|when|where|which|who|why|will|with|would|you|your)\b(?!-)|(?<=\w)['’](?:s|t|d|m|ll|re|ve)\b"
    r"|请问|为什么|什么|怎么样|怎么办|怎么|怎样|如何|多少|多久|哪些|哪里|是否|能否|可以|我们|你们|[吗呢]",
    re.ASCII,
)
_particles = frozenset("的了是在我你他她它这那有和与吧啊么要能会个")
_local = threading.local()  # a stemmer must not be shared between threads


def of_text(text: str) -> list[str]:
    return _split(_fold(text))


def of_query(query: str) -> list[str]:
    """Distinct terms. The words of asking count only when the query has no others."""
    folded = _fold(query[:MAX_QUERY_CHARACTERS])
    telling = [term for term in _split(_asking.sub(" ", folded)) if term not in _particles]
    return list(dict.fromkeys(telling or _split(folded)))[:MAX_QUERY_TERMS]


def _fold(text: str) -> str:
    bare = _silent.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _wrapped.sub("", unicodedata.normalize("NFC", bare))


def _split(folded: str) -> list[str]:
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english")
    terms: list[str] = _local.stemmer.stemWords(_word.findall(folded))
    for run in _run.findall(folded):
        terms += map(operator.add, run, run[1:])
        terms += run
    return terms
