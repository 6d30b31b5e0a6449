"""Checking what a caller sent against a contract. A mismatch is `Invalid`, and names each field."""

from typing import TypeVar

import pydantic

from tenants.errors import Invalid

Contract = TypeVar("Contract", bound=pydantic.BaseModel)


def from_json(contract: type[Contract], text: str | bytes) -> Contract:
    try:
        return contract.model_validate_json(text)
    except pydantic.ValidationError as error:
        raise Invalid.from_pydantic(error) from None


def from_values(contract: type[Contract], values: object) -> Contract:
    try:
        return contract.model_validate(values)
    except pydantic.ValidationError as error:
        raise Invalid.from_pydantic(error) from None
