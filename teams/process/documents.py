"""Markdown for people, from the files in templates/teams."""

from typing import Any

from django.template import Context, Engine


def render(name: str, /, **values: Any) -> str:
    template = Engine.get_default().get_template(f"teams/{name}.md")
    return template.render(Context(values, autoescape=False)).strip() + "\n"


def cell(text: str) -> str:
    """Text that stays inside one cell of a table."""
    return " ".join(text.split()).replace("|", "\\|")


def bullets(lines: Any) -> str:
    return "\n".join("- " + str(line).strip().replace("\n", "\n  ") for line in lines)
