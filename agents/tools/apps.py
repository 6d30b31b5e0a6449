from importlib import import_module

from django.apps import AppConfig


class ToolsConfig(AppConfig):
    name = "agents.tools"

    def ready(self) -> None:
        import_module("tenants.actions").furnishers.append(import_module("agents.tools.actions").furnish)
