"""What to do about a stored error. Errors are kept as English text, so they are told apart by their words."""

import re
from dataclasses import dataclass

from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

PROVIDERS = "admin:agents_provider_changelist", _("Open the providers")
AGENTS = "admin:agents_agent_changelist", _("Open the agents")


@dataclass(frozen=True, slots=True)
class Remedy:
    sign: str  # a pattern
    advice: Promise
    page: tuple[str, Promise] | None = None  # for administrators: a route's name, and the link's words


# The first that fits. Those that quote a person or a model come first, since the quotation may say anything.
REMEDIES = [
    Remedy(r"^Cancelled by ", _("A cancelled run cannot go on. Start a new one.")),
    Remedy(
        r"The post-mortem is at ", _("The report on this page says how far the team got. Retry to give it more tries.")
    ),
    Remedy(r"Rejected by ", _("Retry the run to ask again, or start a new one that answers the objection.")),
    Remedy(r"^It depends on ", _("Mend that task first. This one runs when the run is retried.")),
    Remedy(
        r"Unexpected \w+: |crashed its worker|database refused to store",
        _("This is a fault in Tutti or its server. Give the platform owner this run's id, to look for in the log."),
    ),
    Remedy(
        r"refused the API key|no credit left|answered HTTP 40[34]|The provider .+: |no provider named",
        _("Check the provider's address, key, credit and model, then retry the run."),
        PROVIDERS,
    ),
    Remedy(
        r"answered HTTP 429",
        _("The provider is limiting requests. Retry in a few minutes, or lower the provider's concurrency."),
        PROVIDERS,
    ),
    Remedy(
        r"could not be reached|answered HTTP (5\d\d|408)|reported an error|broke off|not in the OpenAI protocol",
        _("The model server is down or faulty. Retry once it is back. A fallback model on the card avoids the wait."),
        PROVIDERS,
    ),
    Remedy(
        r"answered HTTP 4\d\d",
        _("The server refused this request, and would again. Shorten it, or give the agent another model."),
        AGENTS,
    ),
    Remedy(r"did not finish in ", _("Retry to give it the same time again. A preset's task_timeout can allow more.")),
    Remedy(r"content filter", _("Reword the request or the instruction, or give the agent another model."), AGENTS),
    Remedy(
        r"No allowed agent offers",
        _("Add that capability to an agent, or allow more agents. Then start a new run."),
        AGENTS,
    ),
    Remedy(
        r"Python agent",
        _("Give this error to whoever wrote the agent, or to the platform owner. Retry once it is mended."),
    ),
    Remedy(
        r"expected form|answer was empty|task plan instead|error instead of an answer|no answer|was cut off",
        _("The model's reply could not be used. Retry, make the instruction clearer, or use a stronger model."),
        AGENTS,
    ),
    Remedy(r"[Ss]tart a new run", _("A retry would fail in the same way. Start a new run.")),
    Remedy(r"", _("Remove the cause, then retry the run. Only what did not succeed runs again.")),
]


def for_error(error: str) -> Remedy:
    return next(each for each in REMEDIES if re.search(each.sign, error[:2000]))
