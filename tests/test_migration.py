"""The migration team, with a real compiler and sandbox. Each JVM costs seconds, so the runs are few and dense."""

from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.support.delivery import share_sandbox
from tests.support.migration import Migration, lending, needs_java, project_with
from tests.support.scripted import Hold, Reply
from tests.support.waiting import until

pytestmark = [pytest.mark.once, needs_java]


@pytest.mark.timeout(600)
def test_the_lending_library_is_migrated_though_the_worker_dies(own, model):
    share_sandbox(own.home)
    own.up("--workers", 1)
    api, killed = own.client(), []

    def reply(call):
        if call.prompt.endswith("Mend catalogue.") and not killed:
            for worker in until(lambda: own.workers(busy=True)):
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
                # As if its lease had run out, which saves the test the wait.
                own.sql("UPDATE orchestration_shift SET expires_at = renewed_at WHERE pid = ? RETURNING 1", worker.pid)
                killed.append(worker)
            return Reply(Hold())
        return lending.reply_to(call.prompt)

    model.script("", reply)
    migration = Migration(api, project_with(api, lending.old_files()))
    gate = migration.approve(until="blocker")
    print(migration["error"], migration["output"], gate)
    for each in migration.told("migration.compared"): print(each)
    migration.answer(gate, rules=lending.RULE)
    gate = migration.next_gate()
    print(migration["error"], migration["output"], gate)
    for each in migration.told("migration.compared"): print(each)
    migration.answer(gate, unproved="Read by eye.")
    package = migration.finish()
    print(migration["output"])
    import pathlib
    pathlib.Path("/tmp/legacy_prompts.txt").write_text("\n=========\n".join(c.prompt for c in model.calls))
    print(package["migration/plan.md"], package["migration/old-architecture.md"])
