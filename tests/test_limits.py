"""Concurrency limits, and tenants' fair share under them."""

import asyncio

import pytest

from orchestration.engine.slots import Lane
from tenants.models import Tenant
from tests.support.client import statuses, task
from tests.support.scripted import Hold, Reply


def test_a_tenant_at_its_limit_queues_and_delays_nobody_else(team, api, new_team, model):
    Tenant.objects.filter(pk=team.tenant.pk).update(concurrency=4)
    hold = model.hold("do a")
    runs = [api.start(tasks=[task("a")]) for _ in range(12)]
    hold.reached(2)
    assert new_team().admin.api.run()["status"] == "succeeded"
    assert hold.arrivals <= 4
    assert len(api.get("runs/?status=queued").json()["results"]) >= 8
    hold.release()
    assert {api.wait(run)["status"] for run in runs} == {"succeeded"}


def test_a_provider_limit_holds_and_waiting_for_it_uses_no_time_out(own, model):
    own.env["TUTTI_MODEL_CONCURRENCY"] = "2"
    own.up("--workers", 1)
    api, never = own.client(), Hold()
    model.script("do stuck", Reply(never))
    stuck = [task(name, instruction="do stuck") for name in "abcd"]
    run = api.start(tasks=[*stuck, task("last")], task_timeout=2)
    never.reached(2)
    assert never.arrivals - never.dropped <= 2
    assert list(statuses(api.wait(run)).values()) == ["timed_out"] * 4 + ["succeeded"]
    order = [(event["type"], event["task"]) for event in api.events(run)]
    assert order.index(("tool.call", "c")) > order.index(("tool.result", "a"))


@pytest.mark.once
def test_a_full_lane_serves_tenants_in_turn():
    served = []

    async def scenario():
        lane = Lane(share=lambda limit: limit)

        async def call(tenant):
            await lane.take(tenant)
            served.append(tenant)
            await asyncio.sleep(0)
            lane.give_back()

        calls = [asyncio.create_task(call(tenant)) for tenant in ["busy"] * 6 + ["gone", "quiet"]]
        await asyncio.sleep(0)
        calls[6].cancel()
        await asyncio.wait(calls)

    asyncio.run(scenario())
    assert served == ["busy", "busy", "quiet"] + ["busy"] * 4
