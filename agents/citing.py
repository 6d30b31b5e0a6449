"""Finding passages for a task, and listing the ones that its answer cites."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from uuid import UUID

import orjson
from django.db import connection

from agents import embedder, providers
from agents.errors import Failure
from agents.knowledge import sample, search
from agents.knowledge.models import Collection
from agents.language import Language
from agents.runtime import Attempt, Demand, Runtime, tokens_at_most
from tenants import database, scope
from tenants.errors import Unavailable

PASSAGES = 6
QUERY_CHARACTERS = 2000
OUTAGE_TRIES = 10
HEADINGS = {"en": ("Sources", "Passages consulted"), "zh": ("来源", "参考过的段落")}

Passage = dict[str, str]  # document, place and text

_code = re.compile(r"```.*?```|`[^`\n]*+`", re.DOTALL)
_citation = re.compile(r"[\[【［]\^?([\d,，、;； –~-]{1,100}+)[\]】］]")
_span = re.compile(r"(\d+)(?: *[–~-] *(\d+))?")
_markup = re.compile(r"[\\`*\[\]<~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w{1,32};)")


async def find(runtime: Runtime, step: str, collections: Sequence[str], query: str) -> list[Passage]:
    """Search as a stored step. With no `collections` named: the tenant's own, or the sample while it has none."""
    query, endpoint = query[:QUERY_CHARACTERS], runtime.supply.for_embeddings()

    async def prepare(failures: Mapping[str, int]) -> Demand:
        assert endpoint
        model = endpoint.embedding_model
        return Demand(endpoint, model, tokens_at_most(query), await endpoint.price(model))

    async def body(attempt: Attempt) -> str:
        vector, model = None, ""
        if demand := attempt.demand:
            try:
                [vector] = await embedder.request(demand, providers.client(demand.endpoint), [query], attempt.record)
                model = demand.model
            except Failure as cause:
                said = f"Searched by keyword only, as embedding failed. {cause}"
                attempt.tell("thinking", {"stage": "search", "text": said})
        passages = await asyncio.to_thread(_search, runtime.tenant_id, collections, query, vector, model)
        attempt.tell("agent.knowledge", {"passages": passages})
        return orjson.dumps(passages).decode()

    return orjson.loads(await runtime.step(step, body, prepare=prepare if endpoint else None))


def _search(tenant_id: UUID, named: Sequence[str], query: str, vector: list[float] | None, model: str) -> list[Passage]:
    try:
        with scope.tenant(tenant_id):
            hits = search.search(_collections(named), query, PASSAGES, vector, model)
    except database.OUTAGES as error:
        raise Failure(str(Unavailable.from_database(error)), tries=OUTAGE_TRIES) from None
    finally:
        connection.close()
    return [{"document": hit.document, "place": hit.place, "text": hit.text} for hit in hits]


def _collections(named: Sequence[str]) -> list[str]:
    if not named:
        own = sample.others().order_by()
        return list(own.values_list("collection__name", flat=True).distinct()) or [sample.NAME]
    if found := list(Collection.objects.filter(name__in=named).values_list("name", flat=True)):
        return found
    raise Failure(f"None of the agent's collections exists: {', '.join(named)}. Add one, then retry the run.")


def with_sources(answer: str, passages: Sequence[Passage], language: Language) -> str:
    """Only passages that were really given are listed, whatever numbers the answer holds."""
    if not passages:
        return answer
    cited = _cited(answer, len(passages))
    lines = [
        f"- [{number}] {_as_text(', '.join(filter(None, [passage['document'], passage['place']])))}"
        for number, passage in enumerate(passages, 1)
        if number in cited or not cited
    ]
    return "\n".join([answer, "", f"**{HEADINGS[language][not cited]}**", "", *lines])


def _cited(answer: str, most: int) -> set[int]:
    """Of the numbers up to `most`. In code, `items[1]` is no citation."""
    prose = _code.sub(" ", answer)
    spans = {span for group in _citation.findall(prose) for span in _span.findall(group)}
    return {n for first, last in spans for n in range(max(1, int(first)), min(most, int(last or first)) + 1)}


def _as_text(name: str) -> str:
    """The answer is Markdown, and a file's name or heading must not become a link or an image in it."""
    return _markup.sub(r"\\\g<0>", name)
