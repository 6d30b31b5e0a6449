"""The query-string parameters of the run routes."""

from collections.abc import Mapping
from typing import TypeVar

import pydantic
from django.db.models import QuerySet, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast
from django.http import QueryDict

from orchestration.contracts import Contract
from orchestration.models import Run, Status
from tenants.errors import Invalid
from tenants.text import clean

MAX_WAIT = 300
Query = TypeVar("Query", bound=pydantic.BaseModel)


class Wait(Contract):
    wait: float = pydantic.Field(
        0, ge=0, le=MAX_WAIT, description="Hold the answer for up to this many seconds, until the run settles."
    )


class Cursor(Contract):
    after: int = pydantic.Field(0, ge=0, lt=2**63, description="Give the events whose seq is above this.")


def read(contract: type[Query], parameters: Mapping[str, str]) -> Query:
    try:
        return contract.model_validate(dict(parameters.items()))
    except pydantic.ValidationError as error:
        raise Invalid.from_pydantic(error) from None


def filtered(runs: QuerySet[Run], parameters: QueryDict) -> QuerySet[Run]:
    """By `status`, with commas for several, and by `context.KEY`."""
    for number, (name, values) in enumerate(parameters.lists()):
        if name == "status":
            statuses = ",".join(values).split(",")
            if not set(statuses) <= set(Status.values):
                raise Invalid.field("status", f"Choose from {', '.join(Status.values)}.")
            runs = runs.filter(status__in=statuses)
        elif name.startswith("context."):
            value = Cast(KeyTextTransform(clean(name.removeprefix("context.")), "context"), TextField())
            runs = runs.alias(**{f"key{number}": value}).filter(**{f"key{number}__in": map(clean, values)})
        elif name not in ("cursor", "limit"):
            raise Invalid.field(name, "Unknown filter. Use status or context.KEY.")
    return runs
