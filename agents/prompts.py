"""Prompts are the files in templates/prompts, rendered with no HTML escaping."""

from django.template.loader import get_template


def render(name: str, **values: object) -> str:
    return get_template(f"{name}.txt", using="prompts").render(values).strip()
