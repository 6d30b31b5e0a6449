from importlib import import_module

from django.apps import AppConfig


class KnowledgeConfig(AppConfig):
    name = "agents.knowledge"

    def ready(self) -> None:
        import_module("tenants.actions").furnishers.append(import_module("agents.knowledge.sample").furnish)
