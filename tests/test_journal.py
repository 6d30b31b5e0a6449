"""A batch that presumes where its run stands. It is one statement on PostgreSQL, and means the same on SQLite."""

import asyncio

import pytest

from agents.models import Budget
from orchestration.journal import sql
from orchestration.journal.express import Express
from orchestration.journal.writer import Journal
from orchestration.journal.writes import Hold, Stale, Write
from orchestration.models import Run
from tests.support.client import task
from tests.support.services import SCALED_OUT
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("meanwhile", "short_way", "outcome"),
    [
        ("nothing", True, True),
        ("lost answer", True, True),
        ("budget", False, True),
        ("pause", False, False),
        ("cancel", False, Stale),
    ],
)
def test_a_write_is_stored_once_or_refused(team, api, monkeypatch, meanwhile, short_way, outcome):
    run, landed, real = api.run(tasks=[task("a", approval=True)]), [], Express.landed
    with team.scope():
        until(lambda: Run.objects.filter(shift=None).update(status="running"))
        row = Run.objects.get()
        if meanwhile == "budget":
            Budget.objects.create(kind="month", max_tokens=10)
    if meanwhile in ("pause", "cancel"):
        api.control(run, meanwhile)

    async def watched(*arguments):
        landed.append(await real(*arguments))
        return landed[-1] and meanwhile != "lost answer"

    async def write():
        journal, broken = Journal(), asyncio.get_running_loop().create_future()
        mark = sql.Mark(row.status, row.seq, row.fence, row.signals, row.last_batch, budgeted=False)
        hold = Hold(row.id, row.tenant_id, None, row.fence, 0, lambda error: broken.set_result(type(error)), mark=mark)
        serving = asyncio.create_task(journal.serve())
        stored = journal.store(Write(hold, events=[("probe", "", {})], unless_paused=True))
        [first], _ = await asyncio.wait([stored, broken], return_when=asyncio.FIRST_COMPLETED)
        serving.cancel()
        return first.result()

    monkeypatch.setattr(Express, "landed", watched)
    assert asyncio.run(write()) is outcome
    assert landed == [short_way] * SCALED_OUT
    assert len(api.events(run, "probe")) == (outcome is True)
