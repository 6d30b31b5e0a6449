"""Workflows by name. Each app registers its own at start-up, as dotted paths that only workers import."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from django.utils.module_loading import import_string

from orchestration.merge import Ending

paths: dict[str, str] = {}
teams: set[str] = set()
stacks: list[str] = []  # the languages that the teams work in


def register(name: str, path: str, *, team: bool = False) -> None:
    """A team's workflow follows a process of its own in a project, which is made for it if the request names none."""
    paths[name] = path
    if team:
        teams.add(name)


@cache
def load(name: str) -> Callable[[Any], Awaitable[Ending]]:
    return import_string(paths[name])


def load_all() -> None:
    for name in paths:
        load(name)
