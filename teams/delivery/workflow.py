"""From a requirement to tested code."""

from orchestration.engine.steps import LiveRun
from orchestration.merge import Ending
from teams.delivery import building, causes, designing, mutating, origins, packaging, releasing, revising, specifying
from teams.delivery.differences import Reach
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
    delivered, fixes = await origins.open_project(team), FixLoop(team)
    if delivered:
        spec, reach = await revising.approved_spec(team, delivered)
        if reach == Reach.NOTHING:
            return await revising.reissue(team, delivered, spec)
        if reach == Reach.TESTS:
            build = await revising.retest(team, delivered, spec, fixes)
        else:
            build = await revising.redesign(team, delivered, spec)
    else:
        basis = await designing.approved_design(team, await specifying.approved_spec(team))
        build = await building.code_and_tests(team, basis)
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
    result = await packaging.package(team, proof, await releasing.record_waivers(team, proof, decision), delivered)
    if team.rules.mutate_after_delivery:
        result += await mutating.record_debt(team, proof)
    return result
