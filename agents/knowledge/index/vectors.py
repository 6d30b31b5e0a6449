"""Ranking by meaning. The signs of all vectors pick a short list, and that list's own vectors put it in order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np

from agents.knowledge.index.keywords import best
from agents.knowledge.index.postings import Array
from agents.knowledge.models import Passage, Segment, Sketch

SHORT_LIST = 400
STORED = np.dtype("<f2")


def pack(vector: Sequence[float]) -> bytes:
    array = np.asarray(vector, float)
    if array.ndim != 1 or not array.any() or not np.isfinite(array).all():
        raise ValueError("A vector must be a list of finite numbers, not all zero.")
    return (array / np.linalg.norm(array)).astype(STORED).tobytes()


def sketch(packed: Iterable[tuple[int, Any]]) -> tuple[int, bytes]:
    """The dimensions of some passages' vectors, and their part of a sketch."""
    rows, sizes = [], set()
    for passage_id, data in packed:
        vector = np.frombuffer(data, STORED)
        sizes.add(len(vector))
        rows.append((passage_id, _signs(vector)))
    if len(sizes) != 1:
        raise ValueError(f"One model's vectors must have one size, and these have {sorted(sizes)}.")
    return len(vector), np.array(rows, _layout(len(vector))).tobytes()


def add(segment: Segment, model: str, dimensions: int, data: bytes) -> None:
    remove(segment, np.frombuffer(data, _layout(dimensions))["id"].tolist())
    Sketch.objects.create(segment=segment, model=model, dimensions=dimensions, data=data)
    move([segment], segment)


def remove(segment: Segment, ids: Sequence[int]) -> None:
    for old in Sketch.objects.filter(segment=segment):
        rows = np.frombuffer(old.data, _layout(old.dimensions))
        kept = rows[~np.isin(rows["id"], ids)]
        if len(kept) < len(rows):
            old.delete()
            if len(kept):
                Sketch.objects.create(segment=segment, model=old.model, dimensions=old.dimensions, data=kept.tobytes())


def move(sources: Sequence[Segment], target: Segment) -> None:
    """Join the sources' sketches into one for each model."""
    old = Sketch.objects.filter(segment__in=sources)
    parts = defaultdict(list)
    for model, dimensions, data in old.values_list("model", "dimensions", "data"):
        parts[model, dimensions].append(data)
    old.delete()
    for (model, dimensions), data_parts in parts.items():
        Sketch.objects.create(segment=target, model=model, dimensions=dimensions, data=b"".join(data_parts))


def rank(collections: Sequence[UUID], vector: Sequence[float], model: str, limit: int) -> dict[int, float]:
    """Passages' ids and cosines, best first. Raises Sketch.DoesNotExist if the index changes meanwhile."""
    asked = np.frombuffer(pack(vector), STORED).astype(np.float32)
    current = Sketch.objects.filter(segment__collection__in=collections, model=model, dimensions=len(asked))
    sketches = [_load(pk) for pk in current.values_list("pk", flat=True)]
    if not sketches:
        return {}
    signs = _signs(asked)
    distances = np.concatenate([np.bitwise_count(each["signs"] ^ signs).sum(1, np.int32) for each in sketches])
    near = best(np.concatenate([each["id"] for each in sketches]), -distances, max(SHORT_LIST, limit))
    rows = Passage.objects.filter(pk__in=near, model=model).values_list("pk", "vector")
    found = {pk: data for pk, data in rows if data and len(data) == len(asked) * STORED.itemsize}
    matrix = np.frombuffer(b"".join(found.values()), STORED).reshape(-1, len(asked)).astype(np.float32)
    cosines = np.einsum("ij,j->i", matrix, asked)  # `@` would wake a pool of threads for this small product
    return best(np.array(list(found))[cosines > 0], cosines[cosines > 0], limit)


@lru_cache(maxsize=128)
def _load(sketch_id: UUID) -> Array:
    row = Sketch.objects.get(pk=sketch_id)
    return np.frombuffer(row.data, _layout(row.dimensions))


def _layout(dimensions: int) -> np.dtype[Any]:
    return np.dtype([("id", "<i8"), ("signs", "<u8", (-(-dimensions // 64),))])


def _signs(vector: Array) -> Array:
    bits = np.packbits(vector > 0).tobytes()
    return np.frombuffer(bits + bytes(-len(bits) % 8), "<u8")
