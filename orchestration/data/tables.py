"""Which rows are a tenant's. It is read from the model registry, so a new model needs no word here."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import models

from tenants.models import Tenant

Table = type[models.Model]


def _keys(model: Table) -> Iterator[Any]:
    return (field for field in model._meta.concrete_fields if field.is_relation and field.related_model is not model)


def _target(key: Any) -> Table:
    return key.related_model._meta.concrete_model


def _key_to_owner(model: Table) -> Any:
    """The foreign key by which its rows are found from their tenant. None for the platform's own tables."""
    direct = next((key for key in _keys(model) if _target(key) is Tenant), None)
    if direct and direct.db_index:
        return direct
    # The busiest tables spare the index on their tenant, and a many-to-many table has no tenant.
    return next((key for key in _keys(model) if not key.null and _key_to_owner(_target(key))), direct)


def _path(model: Table) -> str:
    key = _key_to_owner(model)
    return key.name if _target(key) is Tenant else f"{key.name}__{_path(_target(key))}"


def of_tenants() -> list[Table]:
    """Every table with rows of a tenant, each before those that it points at."""
    every = apps.get_models(include_auto_created=True)
    found = [model for model in every if not model._meta.proxy and _key_to_owner(model)]
    graph = {model: [_target(key) for key in _keys(model) if _target(key) in found] for model in found}
    return list(TopologicalSorter(graph).static_order())[::-1]


def goes_with_parent(model: Table) -> bool:
    key = _key_to_owner(model)
    return _target(key) is not Tenant and key.remote_field.on_delete is models.CASCADE


def whole(model: Table) -> "models.QuerySet[Any]":
    """Every tenant's rows. Not through the model's manager, which may refuse to delete."""
    return models.QuerySet(model).order_by()


def rows(model: Table, tenant_id: UUID) -> "models.QuerySet[Any]":
    return whole(model).filter(**{_path(model): tenant_id})


def keys_to(target: Table) -> list[Any]:
    return [key for model in of_tenants() for key in _keys(model) if _target(key) is target]
