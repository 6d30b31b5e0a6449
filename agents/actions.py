import tomllib
from pathlib import Path

from django.db import IntegrityError

from agents.models import ASSISTANT, PLANNER, Agent, Budget
from tenants import audit
from tenants.access import Caller
from tenants.actions import DEFAULT_TENANT
from tenants.errors import Conflict, Invalid
from tenants.models import Role, Tenant

PERMANENT = (ASSISTANT, PLANNER)
FIRST_CEILING = 2_000_000  # tokens a month on the platform's provider


def furnish(caller: Caller) -> None:
    with Path(__file__).with_name("builtin.toml").open("rb") as file:
        Agent.objects.bulk_create(Agent(name=name, **card) for name, card in tomllib.load(file).items())
    if Tenant.objects.get(pk=caller.tenant_id).slug != DEFAULT_TENANT:
        Budget.objects.create(kind=Budget.Kind.PLATFORM, max_tokens=FIRST_CEILING)


def save_agent(caller: Caller, agent: Agent) -> Agent:
    caller.require(Role.ADMIN)
    stored_name = Agent.objects.filter(pk=agent.pk).values_list("name", flat=True).first()
    if stored_name in PERMANENT and agent.name != stored_name:
        raise Invalid.field("name", f"Every tenant has an agent named {stored_name}, so it cannot be renamed.")
    try:
        audit.save(caller, agent)
    except IntegrityError:
        raise Invalid.field("name", "An agent has this name already.") from None
    return agent


def delete_agent(caller: Caller, agent: Agent) -> None:
    caller.require(Role.ADMIN)
    if agent.name in PERMANENT:
        raise Conflict(f"Every tenant has an agent named {agent.name}. Disable it instead.")
    audit.delete(caller, agent)
