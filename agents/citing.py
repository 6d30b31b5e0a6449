"""Finding passages for a task, and listing the ones that its answer cites."""

import asyncio
import logging
import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any
from uuid import UUID

from django.db import connection

from agents.errors import Failure
from agents.language import Language
from tenants import scope

log = logging.getLogger(__name__)
PASSAGES = 6
QUERY_CHARACTERS = 2000
HEADINGS = {"en": ("Sources", "Passages consulted"), "zh": ("来源", "参考过的段落")}

Passage = dict[str, str]  # document, place and text


async def find(tenant_id: UUID, collections: Sequence[str] | None, query: str) -> list[Passage]:
    return await asyncio.to_thread(_find, tenant_id, collections, query[:QUERY_CHARACTERS])


def _find(tenant_id: UUID, collections: Sequence[str] | None, query: str) -> list[Passage]:
    search, embedding = import_module("agents.knowledge.search"), import_module("agents.knowledge.embedding")
    meaning: dict[str, Any] = {}
    try:
        with scope.tenant(tenant_id):
            try:
                if model := embedding.model_name():
                    meaning = {"model": model, "vector": embedding.embed([query])[0]}
            except Failure as failure:
                log.warning("Searching by keywords alone: %s", failure)
            hits = search.search(collections, query, PASSAGES, **meaning)
    finally:
        connection.close()
    return [{"document": hit.document, "place": hit.place, "text": hit.text} for hit in hits]


def with_sources(answer: str, passages: Sequence[Passage], language: Language) -> str:
    """Only passages that were really given are listed, whatever numbers the answer holds."""
    if not passages:
        return answer
    written = {each for group in re.findall(r"[\[【]([\d,，、 ]+)[\]】]", answer) for each in re.findall(r"\d+", group)}
    cited = [number for number in range(1, len(passages) + 1) if str(number) in written]
    lines = [
        f"- [{number}] {', '.join(filter(None, [passage['document'], passage['place']]))}"
        for number, passage in enumerate(passages, 1)
        if number in cited or not cited
    ]
    return "\n".join([answer, "", f"**{HEADINGS[language][not cited]}**", "", *lines])
