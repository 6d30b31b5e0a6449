"""Turning a request into a run's row: preset, route, the caller's plan and its agents. Nothing is written here."""

from functools import cached_property
from typing import Any

import pydantic
from django.db.models.functions import Now

from agents import cards
from orchestration import plans, router, workflows
from orchestration.contracts import NewRun, Options, Settings
from orchestration.models import Preset, RoutingRule, Run
from tenants.access import Caller
from tenants.errors import Invalid

OPTION_FIELDS = set(Options.model_fields)


class Catalogue:
    """The active tenant's cards, presets and rules, each read at most once for a group of requests."""

    def __init__(self) -> None:
        self.roster, self.cards = cards.current()

    @cached_property
    def presets(self) -> dict[str, dict[str, Any]]:
        return dict(Preset.objects.values_list("name", "settings"))

    @cached_property
    def rules(self) -> list[RoutingRule]:
        return list(RoutingRule.objects.filter(enabled=True))

    def draft(self, caller: Caller, request: NewRun) -> Run:
        settings = self._with_preset(request)
        workflow, route, plan = settings.workflow, "", self.check(settings)
        if workflow == "auto":
            workflow, route = ("orchestrate", "") if plan else router.choose(request.input, self.rules)
        if workflow == "chat" and plan is None:
            plan = plans.single(plans.allowed_cards(self.cards, settings.agents))
        return Run(
            tenant_id=caller.tenant_id,
            started_by_id=caller.user_id,
            roster=self.roster,
            workflow=workflow,
            route=route,
            preset=request.preset or "",
            options=settings.model_dump(include=OPTION_FIELDS),
            context=settings.context,
            plan=plan,
            input=request.input,
            wake_at=Now(),
        )

    def check(self, settings: Settings) -> plans.Plan | None:
        """Refuse settings that cannot run, and give the plan that they fix, if any."""
        if settings.workflow not in (known := ["auto", *workflows.paths]):
            raise Invalid.field("workflow", f"Choose one of {', '.join(known)}.")
        allowed = plans.allowed_cards(self.cards, settings.agents)
        if settings.tasks is None:
            return None
        plans.check(settings.tasks)
        return plans.assign(settings.tasks, allowed)

    def _with_preset(self, request: NewRun) -> Settings:
        if request.preset is None:
            return request
        if request.preset not in self.presets:
            known = ", ".join(self.presets) or "none"
            raise Invalid.field("preset", f"There is no preset named {request.preset!r}. There are: {known}.")
        saved = read_settings(self.presets[request.preset])
        own = {name: getattr(request, name) for name in request.model_fields_set & set(Settings.model_fields)}
        return saved.model_copy(update=own | {"context": saved.context | request.context})


def read_settings(values: Any) -> Settings:
    try:
        return Settings.model_validate(values)
    except pydantic.ValidationError as error:
        raise Invalid.from_pydantic(error) from None
