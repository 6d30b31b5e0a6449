from importlib import import_module

from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "agents"

    def ready(self) -> None:
        import_module("tenants.actions").furnishers.append(import_module("agents.actions").furnish)
