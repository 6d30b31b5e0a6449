from importlib import import_module

from django.apps import AppConfig

GATES = {
    "specification": "A team's specification",
    "architecture": "A team's architecture",
    "release": "A team's tested work, before it is packaged",
    "stuck": "A team that cannot go on without direction",
    "time": "More time for a team's phase or run",
}


class TeamsConfig(AppConfig):
    name = "teams"

    def ready(self) -> None:
        import_module("tenants.actions").furnishers.append(import_module("teams.actions").furnish)
        import_module("approvals.models").KINDS.update(GATES)
        import_module("orchestration.workflows").register("delivery", "teams.delivery.workflow.workflow", team=True)
