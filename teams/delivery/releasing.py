"""The final gate, and the package."""

import asyncio
import difflib
from collections.abc import Iterator
from functools import partial
from typing import Any

from agents.runtime import Decision, Question
from teams.checks.verdicts import digest
from teams.delivery import designs
from teams.delivery.builds import TestChange, Tree
from teams.delivery.evidence import Proof
from teams.process import documents, fences
from teams.process.team import Team
from teams.process.work import Work

LONGEST_DIFF = 20_000


class Package(Tree):
    kind = "package"

    def summary(self) -> str:
        return f"{len(self.files)} files."


async def final_gate(team: Team, proof: Proof) -> Decision:
    """Each shortfall needs a typed reason, so neither a plain approval nor a policy's time-out can waive it."""
    build, shortfalls = proof.build, dict(_shortfalls(proof))
    changed = [f"The acceptance tests changed in {each.new.version.name}." for each in build.changes]
    content: dict[str, Any] = {
        "points": [*shortfalls.values(), *changed],
        "evidence": documents.render("evidence", proof=proof),
        "links": [part.version.link for part in proof.parts],
    }
    if proof.mutation and not proof.mutation.value.enough:
        content["surviving_mutants"] = proof.mutation.value.survivors()
    if changed:
        content["changes_to_tests"] = "\n\n".join([await asyncio.to_thread(_diff, each) for each in build.changes])
    reasons = {
        name: {"type": "string", "title": f"Reason for waiving {name}", "description": text, "pattern": r"\S"}
        for name, text in shortfalls.items()
    }
    schema = {"type": "object", "properties": reasons, "required": list(reasons), "additionalProperties": False}
    question = Question("release", f"Release {build.code.version.name}", content, schema if reasons else None)
    return await team.gate(question, "release")


async def package(team: Team, proof: Proof, decision: Decision) -> str:
    """Gives the run's result."""
    build = proof.build
    spec, design = build.basis.spec.value, build.basis.design.value
    waivers = [(text, decision.answer[name]) for name, text in _shortfalls(proof)]
    facts = {"spec": spec, "plan": design.plan, "proof": proof, "waivers": waivers, "by": decision.by}

    async def body(work: Work) -> Package:
        pins = await work.sandboxed(partial(team.stack.pins, await asyncio.to_thread(build.project)))
        added = {
            designs.README: documents.render("readme", pins_file=team.stack.PINS_FILE, **facts),
            designs.SPECIFICATION: spec.markdown(),
            designs.ARCHITECTURE: design.markdown(),
            team.stack.PINS_FILE: pins,
        }
        return Package(files=build.code.value.files | build.tests.value.files | added)

    made = await team.make(Package, body, "Make the package", "release", upstream=proof.parts)
    return documents.render("delivered", package=made.version, **facts)


def _shortfalls(proof: Proof) -> Iterator[tuple[str, str]]:
    for criterion in proof.report.value.criteria:
        if criterion.result != "passed":
            reason = proof.build.tests.value.untestable[criterion.id]
            yield criterion.id, f"{criterion.id} has no test. The tester says: {reason}"
    if violations := proof.review.value.violations:
        yield "architecture", f"The code still departs from the architecture. {' '.join(map(str, violations))}"
    if proof.mutation and not proof.mutation.value.enough:
        yield "mutation", proof.mutation.value.headline()


def _diff(change: TestChange) -> str:
    old, new = change.old.value.files, change.new.value.files
    lines = [
        line
        for path in sorted(old.keys() | new.keys())
        for line in difflib.unified_diff(
            old.get(path, "").splitlines(), new.get(path, "").splitlines(), path, path, lineterm=""
        )
    ]
    diff = fences.block(digest("\n".join(lines), LONGEST_DIFF), "diff")
    return f"**{change.old.version.name} to {change.new.version.name}**\n\n{change.reason}\n\n{diff}"
