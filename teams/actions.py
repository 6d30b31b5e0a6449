import tomllib
from pathlib import Path

from agents.models import Agent
from orchestration.models import Preset
from teams.models import TeamSettings
from tenants import audit
from tenants.access import Caller
from tenants.models import Role


def furnish(caller: Caller) -> None:
    add_builtin(Path(__file__).with_name("builtin.toml"))
    TeamSettings.objects.create()


def add_builtin(path: Path) -> None:
    builtin = tomllib.loads(path.read_text("utf-8"))
    Agent.objects.bulk_create(Agent(name=name, takes_tasks=False, **card) for name, card in builtin["cards"].items())
    Preset.objects.bulk_create(Preset(name=name, **preset) for name, preset in builtin["presets"].items())


def save_settings(caller: Caller, settings: TeamSettings) -> None:
    caller.require(Role.ADMIN)
    audit.save(caller, settings)
