from agents.admin import cards, ledger, notes, providers

__all__ = ["cards", "ledger", "notes", "providers"]
