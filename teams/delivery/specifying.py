"""The product owner writes a specification, and a person approves it."""

from collections.abc import Sequence
from typing import Any

from agents.runtime import Question
from teams.delivery import briefs
from teams.delivery.specs import Specification
from teams.process.outputs import Made
from teams.process.team import Team

SEARCHED = 50_000  # characters, as the search runs on the event loop


async def approved_spec(
    team: Team, earlier: Made[Specification] | None = None, objection: str = "", feedback: Sequence[Made[Any]] = ()
) -> Made[Specification]:
    objections = [objection] if objection else []
    while True:
        spec = await _write(team, earlier, objections, feedback)
        points = spec.value.questions
        if absent := spec.value.leaves_out(team.run.row.input[:SEARCHED]):
            points.append(f"The requirement names {', '.join(absent[:10])}, and the specification does not.")
        content = {"points": points, "specification": spec.value.markdown(), "links": [spec.version.link]}
        if objections:
            content["revised_because"] = objections[-1]
        question = Question("specification", f"Approve {spec.version.name}", content)
        decision = await team.gate(question, "specification")
        if decision.approved:
            return spec
        earlier, objections, feedback = spec, [*objections, decision.refusal], ()


async def _write(
    team: Team, earlier: Made[Specification] | None, objections: list[str], feedback: Sequence[Made[Any]]
) -> Made[Specification]:
    prompt = briefs.prompt(team, "specify", earlier=earlier and earlier.value, objections=objections)
    return await team.make(
        Specification,
        lambda work: work.ask("draft", prompt, Specification),
        "Revise the specification" if earlier else "Write the specification",
        "specification",
        briefs.OWNER,
        feedback=[earlier, *feedback] if earlier else (),
    )
