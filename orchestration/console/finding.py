"""Searching a tenant's runs, newest first, at a cost that does not grow with their number.

Status and time have indexes. Any other index would slow down every run, so the rest is read, a window at a time.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from heapq import nlargest
from operator import attrgetter
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import Q, QuerySet, TextField, prefetch_related_objects
from django.db.models.functions import Cast, Left
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agents import usage
from agents.models import Call
from agents.usage import midnight
from artifacts.models import Project
from orchestration import queries, workflows
from orchestration.console.forms import DayField
from orchestration.models import Preset, Run, Status
from tenants.access import Caller

PAGE = 50
WINDOW = 10_000  # runs that one request may read
SEARCHED = 2000  # characters of a request, and of its context
MOST_TERMS = 8
_terms = re.compile(r'(?:[^\s"]|"[^"]*")+')


@dataclass(frozen=True, slots=True)
class Found:
    rows: list[tuple[Run, usage.Total]]
    reached: Run | None  # the oldest that was looked at, if older ones are left

    @property
    def has_room(self) -> bool:
        return len(self.rows) < PAGE


def listed() -> QuerySet[Run]:
    """With only what a list shows."""
    columns = "status", "workflow", "preset", "created_at", "ended_at", "started_by_id"
    return Run.objects.only(*columns).annotate(opening=Left("input", 200)).order_by("-created_at", "-id")


def newest(runs: QuerySet[Run], statuses: Sequence[str], most: int) -> list[Run]:
    """A query for each status. Asked for several at once, SQLite may read through every run to spare itself a sort."""
    parts = [runs.filter(status=status) for status in set(statuses)] or [runs]
    return nlargest(most, (run for part in parts for run in part[:most]), key=attrgetter("created_at", "id"))


def _any(label: Any, names: Any) -> list[tuple[str, Any]]:
    return [("", label), *((name, name) for name in names)]


class SearchForm(forms.Form):
    q = forms.CharField(
        label=_("Search"),
        required=False,
        max_length=200,
        widget=forms.SearchInput({"placeholder": _("Words of the request, a run's id, or key=value of its context")}),
    )
    status = forms.MultipleChoiceField(label=_("Status"), required=False, choices=Status.choices)
    workflow = forms.ChoiceField(label=_("Workflow"), required=False, choices=lambda: _any(_("Any"), workflows.paths))
    preset = forms.CharField(label=_("Preset"), required=False, max_length=64)
    since = DayField(label=_("From"), required=False)
    until = DayField(label=_("To"), required=False)
    mine = forms.BooleanField(label=_("Started by me"), required=False)
    project = forms.ModelChoiceField(Project.objects.all(), required=False, widget=forms.HiddenInput)
    before = forms.ModelChoiceField(Run.objects.only("created_at"), required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        # A preset that has been deleted still names its runs.
        names = {*Preset.objects.values_list("name", flat=True), data.get("preset", "")} - {""}
        self.fields["preset"].widget = forms.Select(choices=_any(_("Any"), sorted(names)))

    @property
    def narrowed(self) -> bool:
        return bool(set(self.changed_data) - {"before"})

    @property
    def choosers(self) -> list[forms.BoundField]:
        return [self[name] for name in ("workflow", "preset", "since", "until")]

    def clean_q(self) -> list[str]:
        terms = [term for each in _terms.findall(self.cleaned_data["q"]) if (term := each.replace('"', ""))]
        if len(terms) > MOST_TERMS:
            advice = gettext("Search for up to %(most)d words. A phrase in double quotes counts as one.")
            raise forms.ValidationError(advice % {"most": MOST_TERMS})
        return terms

    def find(self, caller: Caller) -> Found:
        indexed, read = self._indexed(), self._read(caller)
        runs, edge = listed().filter(indexed), None
        if len(terms := self.cleaned_data["q"]) == 1 and (named := _named(terms[0])):
            runs = runs.filter(pk__in=named).filter(read)
        elif terms or read:
            if edge := self._edge():
                runs = runs.filter(created_at__gte=edge.created_at)
            runs = _matching(runs.filter(read), terms)
        rows = newest(runs, self.cleaned_data["status"], PAGE + 1)
        prefetch_related_objects(rows, "started_by")
        spent = usage.totals(Call.objects.filter(run_id__in=[run.id for run in rows]), "run_id")
        shown = [(run, spent.get(run.id, usage.Total())) for run in rows[:PAGE]]
        return Found(shown, rows[PAGE - 1] if len(rows) > PAGE else edge)

    def _edge(self) -> Run | None:
        """The last run of this request's window. It goes by time alone, which an index answers."""
        ahead = Run.objects.filter(self._period()).order_by("-created_at")
        if last := self.cleaned_data["before"]:
            ahead = ahead.exclude(created_at=last.created_at)
        oldest = ahead.values_list("created_at", flat=True)[WINDOW - 1 :].first()
        return Run.objects.only("created_at").filter(created_at=oldest).order_by("id").first() if oldest else None

    def _period(self) -> Q:
        given, period = self.cleaned_data, Q()
        if given["since"]:
            period &= Q(created_at__gte=midnight(given["since"]))
        if given["until"]:
            period &= Q(created_at__lt=midnight(given["until"]) + timedelta(1))
        if last := given["before"]:
            period &= Q(created_at__lte=last.created_at)
        return period

    def _indexed(self) -> Q:
        indexed = self._period()
        if last := self.cleaned_data["before"]:
            indexed &= Q(created_at__lt=last.created_at) | Q(id__lt=last.id)
        if project := self.cleaned_data["project"]:
            indexed &= Q(project=project)
        return indexed

    def _read(self, caller: Caller) -> Q:
        given = self.cleaned_data
        wanted = {
            "workflow": given["workflow"],
            "preset": given["preset"],
            "started_by": given["mine"] and caller.user_id,
        }
        return Q(**{column: value for column, value in wanted.items() if value})


def _named(term: str) -> list[UUID]:
    """The runs whose id starts with the term."""
    if not re.fullmatch("[0-9a-f]{8,32}", digits := term.lower().replace("-", "")):
        return []
    bounds = UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))
    return list(Run.objects.filter(id__range=bounds).values_list("id", flat=True)[:PAGE])


def _matching(runs: QuerySet[Run], terms: list[str]) -> QuerySet[Run]:
    runs = runs.alias(text=Left("input", SEARCHED), facts=Left(Cast("context", TextField()), SEARCHED))
    for number, term in enumerate(terms):
        found = Q(text__icontains=term)
        key, is_pair, value = term.partition("=")
        if key and is_pair:
            runs = runs.alias(**{f"key{number}": queries.ContextValue(key)})
            found |= Q(**{f"key{number}": value})
        else:
            for spelling in {term, json.dumps(term)[1:-1]}:  # SQLite's JSON escapes what is not ASCII
                found |= Q(facts__icontains=spelling)
        runs = runs.filter(found)
    return runs
