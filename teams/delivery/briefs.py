"""The team's agents, and what each is told."""

from typing import Any

from agents import prompts
from teams.process import documents
from teams.process.team import Team

AGENTS = OWNER, ARCHITECT, DEVELOPER, TESTER = "product-owner", "architect", "developer", "tester"


def prompt(team: Team, name: str, /, **values: Any) -> str:
    return prompts.render(
        f"delivery/{name}",
        requirement=team.run.row.input.strip(),
        context=documents.bullets(f"{key}: {value}" for key, value in team.run.row.context.items()),
        remarks=documents.bullets(team.remarks),
        stack=team.stack.NAME,
        layout=team.stack.LAYOUT,
        pins_file=team.stack.PINS_FILE,
        packages=", ".join(team.packages),
        **values,
    )
