"""The workflow behind `chat` and `orchestrate`: plan, run the graph, merge."""

from functools import partial

import orjson

from agents import answering, providers
from agents.answering import Assignment, Finding
from agents.cards import Cards
from agents.models import PLANNER
from orchestration import events, merge, planner, plans, scheduler
from orchestration.engine.attempts import Attempt
from orchestration.engine.steps import LiveRun, StepFailed
from orchestration.models import Run, TaskStatus
from orchestration.plans import Assigned, Plan


async def workflow(run: LiveRun) -> merge.Ending:
    allowed = plans.allowed_cards(run.cards, run.options.agents)
    plan = run.row.plan or await make_plan(run, allowed)
    outcomes = await scheduler.run_graph(run, plan, partial(perform, run))
    return merge.result(run.options.merge, outcomes, list(allowed), run.language)


async def make_plan(run: LiveRun, allowed: Cards) -> Plan:
    async def propose(attempt: Attempt) -> str:
        tasks, mended = await planner.propose(run.cards[PLANNER], run.row.input, allowed, run.options, attempt)
        return orjson.dumps([plans.assign(tasks, allowed), mended]).decode()

    plan, notes, fallback = plans.single(allowed), [], "The planner's card is disabled."
    if PLANNER in run.cards:
        try:
            proposal = await run.step(
                "/plan", propose, agent=PLANNER, timeout=run.options.task_timeout, provider=providers.platform()
            )
            (plan, notes), fallback = orjson.loads(proposal), ""
        except StepFailed as failure:
            fallback = str(failure)
    summary = f"Falling back to a single agent. {fallback}" if fallback else f"Planned {len(plan)} task(s)."

    def adopt(row: Run) -> None:
        row.plan = plan
        row.save(update_fields=["plan"])
        said = {"text": " ".join([summary, *notes]), "mended": notes, "fallback": bool(fallback)}
        events.add(row, "thinking", {"stage": "plan", "tasks": plan, **said})

    await run.transact(adopt)
    return plan


async def perform(run: LiveRun, task: Assigned, findings: list[Finding]) -> None:
    if task["agent"] is None:
        needs = ", ".join(task["capabilities"]) or "general work"
        run.close(task["id"], TaskStatus.FAILED, f"No allowed agent offers {needs}, and `assistant` is not allowed.")
        return
    assignment = Assignment(run.row.input, run.language, run.row.context, findings, task["instruction"])
    await run.step(
        task["id"],
        partial(answering.answer, run.cards[task["agent"]], assignment),
        agent=task["agent"],
        timeout=run.options.task_timeout,
        provider=providers.platform(),
    )
