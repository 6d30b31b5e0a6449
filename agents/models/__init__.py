from agents.models.cards import ASSISTANT, NAME, PLANNER, Agent, Note, PythonGrant, Roster
from agents.models.days import DaySum
from agents.models.providers import PLATFORM, CachedReply, PlatformPrice, Provider, ProviderPrice
from agents.models.spending import Budget, Call, PlatformGrant, Reservation, Tally

__all__ = [
    "ASSISTANT",
    "NAME",
    "PLANNER",
    "PLATFORM",
    "Agent",
    "Budget",
    "CachedReply",
    "Call",
    "DaySum",
    "Note",
    "PlatformGrant",
    "PlatformPrice",
    "Provider",
    "ProviderPrice",
    "PythonGrant",
    "Reservation",
    "Roster",
    "Tally",
]
