from typing import Any

from django import forms
from django.conf import settings
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from artifacts import actions
from artifacts.models import PACKAGE, SOURCE, Project, Version
from orchestration import workflows
from orchestration.console.forms import ActionForm, ProseField, StartForm
from teams.checks.stacks import STACKS
from tenants.access import Caller
from tenants.errors import Invalid, TooLarge

DELIVERY, MIGRATION = "delivery", "migration"


class ProjectForm(ActionForm):
    name = forms.CharField(label=_("Name"), max_length=200)


class SourceForm(ActionForm):
    file = forms.FileField(
        label=_("Archive"),
        help_text=format_lazy(
            _("A zip or tar file of up to {size} MB. It replaces any earlier upload."),
            size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20,
        ),
    )

    def upload(self, caller: Caller, project: Project) -> Version:
        try:
            return actions.upload_source(caller, project, self.cleaned_data["file"].read())
        except TooLarge as refusal:
            raise Invalid.field("file", str(refusal)) from None


class WorkForm(StartForm):
    """Starts a team's run on one project. What it offers depends on what the project holds."""

    preset = approval = continues = None  # type: ignore[assignment]
    input = ProseField(label=_("What is wanted"), widget=forms.Textarea({"rows": 5}))
    workflow = forms.ChoiceField(label=_("Work"))
    stack = forms.ChoiceField(
        label=_("Language"),
        required=False,
        choices=[("", _("That of the code, or else Python")), *((name, each.TITLE) for name, each in STACKS.items())],
    )

    def __init__(self, data: Any, project: Project, kinds: set[str]) -> None:
        super().__init__(data)
        self.project = project
        offered = {DELIVERY: _("Deliver new software")}
        if SOURCE in kinds:
            offered = {DELIVERY: _("Change the uploaded code"), MIGRATION: _("Migrate the uploaded code")}
        if PACKAGE in kinds:
            offered[DELIVERY] = _("Revise what was delivered")
        choices = [(name, words) for name, words in offered.items() if name in workflows.teams]
        self.fields["workflow"].choices = choices  # type: ignore[attr-defined]

    def clean(self) -> dict[str, Any]:
        return self.cleaned_data | {"project": self.project.pk}
