"""Sends webhooks from an event loop in each job worker.

As jobs, two receivers that answered slowly would take up both workers, and every other tenant's work would wait.
"""

import asyncio
import logging
import threading
from contextlib import suppress
from uuid import UUID

import uvloop

from orchestration.integrations import deliveries, signing
from tenants import database, scope
from tenants.prepared import across_tenants

log = logging.getLogger(__name__)
POLL_SECONDS = 1
BREATH_SECONDS = 0.05  # between a webhook's rounds, so that a backlog leaves SQLite's one writer free for runs
REST_SECONDS = 1  # after a round in which nothing got through
DRAIN_SECONDS = 2


def work(ended: threading.Event) -> None:
    uvloop.run(_serve(ended))


async def _serve(ended: threading.Event) -> None:
    with_work = across_tenants(deliveries.webhooks_with_work())
    sending: dict[UUID, asyncio.Task[None]] = {}
    ending = asyncio.create_task(asyncio.to_thread(ended.wait))
    while not ending.done():
        sending = {webhook_id: task for webhook_id, task in sending.items() if not task.done()}
        try:
            for tenant_id, webhook_id in await database.shared.call(with_work):
                if webhook_id not in sending:
                    sending[webhook_id] = asyncio.create_task(_drain(tenant_id, webhook_id, ended))
        except database.OUTAGES as error:
            log.debug("Waiting for the database: %s", error)
        except Exception:
            log.exception("Could not look for webhooks to send")
        await asyncio.wait([ending], timeout=POLL_SECONDS)
    if sending:  # whatever is cut off is sent again when its lease ends
        await asyncio.wait(sending.values(), timeout=DRAIN_SECONDS)


async def _drain(tenant_id: UUID, webhook_id: UUID, ended: threading.Event) -> None:
    take, record = scope.tenant(tenant_id)(deliveries.take), scope.tenant(tenant_id)(deliveries.record)
    try:
        with suppress(*database.OUTAGES):
            while not ended.is_set() and (due := await database.shared.call(take, webhook_id)):
                outcomes = await asyncio.gather(*(signing.send(due.webhook, event) for event in due.events.values()))
                if due.events:
                    await database.shared.call(record, due, outcomes)
                all_failed = outcomes and all(each.problem for each in outcomes)
                await asyncio.sleep(REST_SECONDS if all_failed else BREATH_SECONDS)
    except Exception:
        log.exception("Could not send the webhook %s", webhook_id)
