"""Ranking by BM25. Every statistic comes from the collections being searched, and so from one tenant."""

import math
from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

import numpy as np

from agents.knowledge import terms
from agents.knowledge.index import postings
from agents.knowledge.models import Block

K1 = 1.2
B = 0.75


def rank(collections: Sequence[UUID], query: str, limit: int) -> dict[int, float]:
    """Passages' ids and scores, best first."""
    wanted = {key: postings.slots(key) for key in map(postings.key, terms.of_query(query))}
    slots = {postings.ROLL_SLOT}.union(*wanted.values())
    rolls, starts, size = [], {}, 0
    blocks: dict[int, list[tuple[UUID, bytes]]] = defaultdict(list)
    # One statement, so that rolls and postings agree even while a merge commits.
    rows = Block.objects.filter(collection__in=collections, slot__in=slots).values_list("segment", "slot", "data")
    for segment, slot, data in rows:
        if slot == postings.ROLL_SLOT:
            rolls.append(np.frombuffer(data, postings.ROLL))
            starts[segment], size = size, size + len(rolls[-1])
        else:
            blocks[slot].append((segment, bytes(data)))
    if not rolls:
        return {}
    roll = np.concatenate(rolls)
    live = roll["id"] != postings.REMOVED
    total = int(live.sum())
    damping = K1 * (1 - B + B * roll["length"] / (roll["length"][live].mean() or 1))
    scores = np.zeros(size)
    for key, its_slots in wanted.items():
        found = [(starts[segment], *postings.find(data, key)) for slot in its_slots for segment, data in blocks[slot]]
        positions = np.concatenate([within.astype(np.intp) + start for start, within, _ in found])
        counts = np.concatenate([counts for _, _, counts in found])
        holders = np.count_nonzero(live[positions])
        rarity = math.log(1 + (total - holders + 0.5) / (holders + 0.5))
        scores[positions] += rarity * (K1 + 1) * counts / (counts + damping[positions])
    matched = live & (scores > 0)
    return best(roll["id"][matched], scores[matched], limit)


def best(ids: postings.Array, scores: postings.Array, limit: int) -> dict[int, float]:
    """A tie goes to the earlier passage, so that the order does not depend on how segments were merged."""
    if len(scores) > limit:
        contending = scores >= np.partition(scores, -limit)[-limit]
        ids, scores = ids[contending], scores[contending]
    order = np.lexsort((ids, -scores))[:limit]
    return dict(zip(ids[order].tolist(), scores[order].tolist(), strict=True))
