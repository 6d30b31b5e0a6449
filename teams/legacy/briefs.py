"""The team's agents, and what each is told."""

from collections.abc import Mapping
from typing import Any

from agents import prompts
from teams.checks.verdicts import digest
from teams.legacy import parsing
from teams.process import documents, fences
from teams.process.team import Team

ANALYST, PLANNER = "migration-analyst", "migration-planner"
DEVELOPER, TESTER = "migration-developer", "equivalence-tester"
AGENTS = ANALYST, PLANNER, DEVELOPER, TESTER
LONGEST_OUTLINES = 150_000


def prompt(team: Team, name: str, /, **values: Any) -> str:
    return prompts.render(
        f"migration/{name}",
        request=team.run.row.input.strip(),
        context=documents.bullets(f"{key}: {value}" for key, value in team.run.row.context.items()),
        remarks=documents.bullets(team.remarks),
        **values,
    )


def outlines(sources: Mapping[str, str]) -> str:
    return digest(fences.show({path: parsing.outline(text) for path, text in sources.items()}), LONGEST_OUTLINES)
