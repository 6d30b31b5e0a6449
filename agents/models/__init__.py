from agents.models.cards import ASSISTANT, NAME, PLANNER, Agent, Note, Roster
from agents.models.providers import CachedReply, PlatformPrice, Provider, ProviderPrice
from agents.models.spending import Budget, Call, Reservation, Tally

__all__ = [
    "ASSISTANT",
    "NAME",
    "PLANNER",
    "Agent",
    "Budget",
    "CachedReply",
    "Call",
    "Note",
    "PlatformPrice",
    "Provider",
    "ProviderPrice",
    "Reservation",
    "Roster",
    "Tally",
]
