"""Agents and presets as one YAML file. An entry has the fields that the API has, and is saved by the same action."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pydantic
from django.db import transaction
from django.http import HttpResponse
from django.utils.translation import gettext as _
from rest_framework.exceptions import ValidationError

from agents import actions
from agents.api import AgentSerializer
from agents.models import Agent
from orchestration import plain_yaml
from orchestration.actions import setup
from orchestration.api import PresetSerializer
from orchestration.models import Preset
from tenants import api
from tenants.access import Caller
from tenants.errors import Invalid, Refused, TooLarge
from tenants.models import Role

MEDIA_TYPE = "application/yaml"
LARGEST = 2**20
MOST_ENTRIES = 200  # they are saved in one transaction, for which SQLite's other writers wait
MOST_ERRORS = 20
SECTIONS: dict[str, Any] = {"agents": AgentSerializer, "presets": PresetSerializer}
Errors = dict[str, list[str]]


class Imported(pydantic.BaseModel):
    """Entries, each named as `agents.NAME` or `presets.NAME`."""

    added: list[str] = []
    changed: list[str] = []
    unchanged: list[str] = []


@dataclass(frozen=True, slots=True)
class Entry:
    place: str
    row: Agent | Preset
    changes: dict[str, Any]


def export(agents: Collection[str] = (), presets: Collection[str] = ()) -> HttpResponse:
    """Those named, or all if none is. A card names its provider and tools, whose keys stay behind."""
    document = {}
    for (section, serializer), names in zip(SECTIONS.items(), (agents, presets), strict=True):
        rows = [
            row
            for row in serializer.Meta.model.objects.order_by("name")
            if row.name in names or not (agents or presets)
        ]
        if unknown := set(names) - {row.name for row in rows}:
            raise Invalid.field(section, _("There is none named %(name)r.") % {"name": min(unknown)[:100]})
        if rows:
            document[section] = [dict(entry) for entry in serializer(rows, many=True).data]
    headers = {"Content-Disposition": 'attachment; filename="registry.yaml"', "Cache-Control": "private, no-store"}
    return HttpResponse(plain_yaml.dump(document), content_type=f"{MEDIA_TYPE}; charset=utf-8", headers=headers)


def load(caller: Caller, data: bytes) -> Imported:
    """Add or change every entry, or none. What the file leaves out, a row or a field, stays as it is."""
    caller.require(Role.ADMIN)
    errors: Errors = {}
    entries = [entry for section, listed in _sections(data).items() for entry in _entries(section, listed, errors)]
    _refuse(errors)
    outcome = Imported()
    for entry in entries:
        names = outcome.added if entry.row._state.adding else outcome.changed if entry.changes else outcome.unchanged
        names.append(entry.place)
    with transaction.atomic():
        for turn in _in_turns([entry for entry in entries if entry.changes]):
            for entry in turn:
                with _blaming(entry.place, errors):
                    _save(caller, entry)
            _refuse(errors)  # now, since the next turn would only complain of what this one failed to add
    return outcome


def _sections(data: bytes) -> dict[str, list[Any]]:
    if len(data) > LARGEST:
        raise TooLarge(_("The file is over %(size)d MB. Split it.") % {"size": LARGEST >> 20})
    try:
        document = plain_yaml.load(data)
    except Refused as refusal:
        raise Invalid.field("file", str(refusal)) from None
    if not isinstance(document, dict) or not document:
        raise Invalid.field("file", _("It needs `agents:` or `presets:` at its top, each with a list of entries."))
    for section, listed in document.items():
        if section not in SECTIONS:
            raise Invalid.field(str(section)[:100], _("Unknown section. A file has `agents` and `presets`."))
        if not isinstance(listed, list):
            raise Invalid.field(section, _("It must be a list, in which each entry starts with `- name:`."))
    if (number := sum(map(len, document.values()))) > MOST_ENTRIES:
        advice = _("The file has %(number)s entries, and the limit is %(most)d. Split it.")
        raise TooLarge(advice % {"number": f"{number:,}", "most": MOST_ENTRIES})
    return document


def _entries(section: str, listed: list[Any], errors: Errors) -> Iterator[Entry]:
    serializer, seen = SECTIONS[section], set()
    stored = {row.name: row for row in serializer.Meta.model.objects.all()}
    for number, given in enumerate(listed, 1):
        name = given.get("name") if isinstance(given, dict) else None
        if not isinstance(name, str) or not (name := name.strip()):
            advice = _("Entry %(number)d needs a name, in quotes if it looks like a number.")
            errors[f"{section}.{number}.name"] = [advice % {"number": number}]
            continue
        place, row = f"{section}.{name[:64]}", stored.get(name) or serializer.Meta.model()
        with _blaming(place, errors):
            if name in seen:
                raise Invalid.field("name", _("Two entries have this name."))
            seen.add(name)
            yield Entry(place, row, _changes(serializer, row, {str(field): each for field, each in given.items()}))


def _changes(serializer: Any, row: Agent | Preset, given: dict[str, Any]) -> dict[str, Any]:
    if isinstance(row, Agent) and given.get("python") and not row.python:
        raise Invalid.field("python", _("Only the platform owner can grant a Python agent, and this tenant lacks it."))
    fresh = {
        field: each
        for field, each in given.items()
        if field not in serializer.Meta.fields or each != getattr(row, field)
    }
    checked = serializer(row, fresh, partial=True)
    checked.is_valid(raise_exception=True)
    return {field: value for field, value in checked.validated_data.items() if value != getattr(row, field)}


def _in_turns(entries: list[Entry]) -> list[list[Entry]]:
    """Cards, then any critic that the same file adds or changes, then presets: each may name those before it."""
    cards = [entry for entry in entries if isinstance(entry.row, Agent)]
    names = {entry.changes.get("name", entry.row.name) for entry in cards}
    critics = [
        Entry(entry.place, entry.row, {"critic": entry.changes.pop("critic")})
        for entry in cards
        if entry.changes.get("critic") in names
    ]
    return [cards, critics, [entry for entry in entries if isinstance(entry.row, Preset)]]


def _save(caller: Caller, entry: Entry) -> None:
    for field, value in entry.changes.items():
        setattr(entry.row, field, value)
    if isinstance(entry.row, Agent):
        actions.save_agent(caller, entry.row)
    else:
        setup.save_preset(caller, entry.row)


@contextmanager
def _blaming(place: str, errors: Errors) -> Iterator[None]:
    try:
        yield
    except (Invalid, ValidationError) as error:
        refusal = api.as_refusal(error)
        assert isinstance(refusal, Invalid)
        errors |= {f"{place}.{field[:100]}": messages for field, messages in refusal.errors.items()}


def _refuse(errors: Errors) -> None:
    if errors:
        raise Invalid(dict(list(errors.items())[:MOST_ERRORS]))
