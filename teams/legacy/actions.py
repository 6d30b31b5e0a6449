from pathlib import Path

from teams.actions import add_builtin
from tenants.access import Caller


def furnish(caller: Caller) -> None:
    add_builtin(Path(__file__).with_name("builtin.toml"))
