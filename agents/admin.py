from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from agents import actions
from agents.forms import PhrasesField
from agents.models import Agent
from tenants.middleware import caller_of
from tenants.sites import ScopedAdmin, site


class AgentForm(forms.ModelForm):
    capabilities = PhrasesField(help_text="With commas between them. Tasks are assigned by matching these.")
    tools = PhrasesField(help_text="The only tools that it may call, with commas between them.")
    knowledge = PhrasesField(help_text="The collections that it searches, with commas between them.")


@admin.register(Agent, site=site)
class AgentAdmin(ScopedAdmin):
    form = AgentForm
    list_display = ["name", "description", "priority", "model", "enabled"]
    list_filter = ["enabled"]
    search_fields = ["name", "description"]

    def get_readonly_fields(self, request: HttpRequest, obj: Agent | None = None) -> list[str]:
        return ["name"] if obj and obj.name in actions.PERMANENT else []

    def has_delete_permission(self, request: HttpRequest, obj: Agent | None = None) -> bool:
        return super().has_delete_permission(request) and not (obj and obj.name in actions.PERMANENT)

    def save_model(self, request: HttpRequest, obj: Agent, form: Any, change: bool) -> None:
        actions.save_agent(caller_of(request), obj)

    def delete_model(self, request: HttpRequest, obj: Agent) -> None:
        actions.delete_agent(caller_of(request), obj)
