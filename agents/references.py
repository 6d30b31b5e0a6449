"""Checking the names that a card gives to other things."""

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from agents.knowledge.models import Collection
from agents.models import PLATFORM, Agent, Provider
from agents.tools.models import Tool

SHOWN = 20


def unknown(card: Agent) -> dict[str, list[str]]:
    """A message for each field that names what the tenant lacks. A name that the card had already may stay."""
    targets: dict[str, tuple[str, QuerySet, list[str]]] = {
        "provider": (_("provider"), Provider.objects.all(), [PLATFORM]),
        "fallback_provider": (_("provider"), Provider.objects.all(), [PLATFORM]),
        "critic": (_("agent"), Agent.objects.filter(enabled=True, python=False), [card.name]),
        "tools": (_("tool"), Tool.objects.all(), []),
        "knowledge": (_("collection"), Collection.objects.all(), []),
    }
    problems, stored = {}, Agent.objects.filter(pk=card.pk).first()
    for field, (noun, rows, built_in) in targets.items():
        if fresh := [name for name in _names(card, field) if name not in _names(stored, field)]:
            known = sorted({*built_in, *rows.values_list("name", flat=True)})
            if wrong := [name for name in fresh if name not in known]:
                offered = ", ".join(known[:SHOWN]) + ", …" * (len(known) > SHOWN) or _("none")
                cause = _("There is no %(kind)s named %(name)r. There are: %(offered)s.")
                problems[field] = [cause % {"kind": noun, "name": wrong[0], "offered": offered}]
    return problems


def _names(card: Agent | None, field: str) -> list[str]:
    value = getattr(card, field, None) or []
    return [value] if isinstance(value, str) else value
