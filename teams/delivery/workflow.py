"""From a requirement to tested code."""

from orchestration.engine.steps import LiveRun
from orchestration.merge import Ending
from teams.delivery import briefs, building, causes, designing, mutating, releasing, specifying
from teams.delivery.fixing import FixLoop
from teams.process.conduct import conduct
from teams.process.team import Team

GOALS = {
    "spec": "Specification",
    "design": "Architecture",
    "code": "Code",
    "tests": "Acceptance tests",
    "review": "Architecture review",
    "test-report": "Test run",
    "mutation": "Mutation check",
    "package": "Package",
}


async def workflow(run: LiveRun) -> Ending:
    return await conduct(run, deliver, GOALS)


async def deliver(team: Team) -> str:
    await team.assemble(*briefs.AGENTS)
    spec = await specifying.approved_spec(team)
    basis = await designing.approved_design(team, spec)
    build = await building.code_and_tests(team, basis)
    fixes = FixLoop(team)
    while True:
        proof = await fixes.prove(build)
        if not team.rules.mutate_after_delivery:
            proof = await mutating.harden(team, proof, fixes)
        decision = await releasing.final_gate(team, proof)
        if decision.approved:
            break
        cause = await causes.of_rejection(team, proof, decision)
        build = await causes.remedy(team, proof.build, cause)
        fixes.rounds = 0  # a person has asked for new work
    result = await releasing.package(team, proof, decision)
    if team.rules.mutate_after_delivery:
        result += await mutating.record_debt(team, proof)
    return result
