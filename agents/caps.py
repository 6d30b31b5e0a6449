"""Reading a server's complaint that the cap on a reply is too large, as against a parameter that it does not know."""

import re

from agents.budgets import SHORTEST_REPLY

SMALLEST_LIMIT = 512  # a lower number in a complaint is something else, such as an HTTP status

_names_the_cap = re.compile(r"max_(completion_|new_|output_)?tokens|in the completion", re.IGNORECASE)
_too_large = re.compile(
    r"too (large|big|high|long)|at most|less than|greater than|exceed|range|maximum|limit|<=|\d > \d|in the completion",
    re.IGNORECASE,
)
_about_the_prompt = re.compile(r"context|window|input|prompt|messages", re.IGNORECASE)


def is_too_large(complaint: str) -> bool:
    return bool(_names_the_cap.search(complaint) and _too_large.search(complaint))


def is_the_models_limit(complaint: str) -> bool:
    """Otherwise it is what this one prompt leaves of the window."""
    return not _about_the_prompt.search(complaint.replace("Input should", ""))


def lowered(cap: int, complaint: str) -> int | None:
    """The limit that the complaint names, or else half. None once that is too little for a reply."""
    numbers = (int(digits.replace(",", "")) for digits in re.findall(r"(?<![\w-])\d{1,9}(?:,\d{3})*\b", complaint))
    named = [number for number in numbers if SMALLEST_LIMIT <= number < cap]
    lower = max(named) if named and is_the_models_limit(complaint) else cap // 2
    return lower if lower >= SHORTEST_REPLY else None
