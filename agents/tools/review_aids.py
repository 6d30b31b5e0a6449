"""Built-in tools for reviewing a design: arithmetic that models get wrong, and questions that they forget."""

import math
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agents.tools.errors import ToolError

_AIDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
CHECKLISTS: dict[str, list[str]] = _AIDS["checklists"]
TOOLS: dict[str, dict[str, Any]] = _AIDS["tools"]
TOOLS["risk_checklist"]["schema"]["properties"]["topic"]["enum"] = list(CHECKLISTS)
NINETY_PERCENT = 1.2816  # standard deviations above the mean


def estimate_capacity(arguments: dict[str, Any]) -> dict[str, Any]:
    rate = arguments["requests"] / arguments["seconds"]
    each = rate / arguments["machines"]
    figures = {"requests_per_second": round(rate, 2), "requests_per_second_on_each_machine": round(each, 2)}
    if arguments["machines"] > 1:
        figures["on_each_machine_if_one_fails"] = round(rate / (arguments["machines"] - 1), 2)
    milliseconds = arguments.get("milliseconds_per_request", 100)
    figures[f"requests_in_flight_at_{milliseconds:g}_ms_each"] = math.ceil(rate * milliseconds / 1000)  # Little's law
    return figures


def risk_checklist(arguments: dict[str, Any]) -> dict[str, Any]:
    return {"topic": arguments["topic"], "check": CHECKLISTS[arguments["topic"]]}


def estimate_effort(arguments: dict[str, Any]) -> dict[str, Any]:
    best, likely, worst = (arguments[f"{case}_days"] for case in ("best", "likely", "worst"))
    if not best <= likely <= worst:
        raise ToolError("best_days must not exceed likely_days, and likely_days must not exceed worst_days.")
    mean, deviation = (best + 4 * likely + worst) / 6, (worst - best) / 6  # PERT
    safe = min(worst, mean + NINETY_PERCENT * deviation)
    return {"expected_days": round(mean, 1), "days_to_be_90_percent_sure": round(safe, 1)}


BY_NAME: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    each.__name__: each for each in (estimate_capacity, risk_checklist, estimate_effort)
}
