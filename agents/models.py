from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from tenants.models import Owned, Scoped, Tenant

ASSISTANT = "assistant"
PLANNER = "planner"
NAME = RegexValidator(r"^\w[\w-]*\Z", "Use letters, digits, hyphens and underscores.")


class Agent(Owned):
    """A card: who an agent is and what it is good at."""

    name = models.CharField(max_length=64, validators=[NAME])
    description = models.CharField(max_length=500, blank=True, help_text="One line for people and for the planner.")
    instructions = models.TextField(blank=True, help_text="The agent's system prompt.")
    capabilities = models.JSONField(default=list, blank=True, help_text="Tasks are assigned by matching these.")
    priority = models.IntegerField(default=100, help_text="Lower wins a tie.")
    model = models.CharField(max_length=200, blank=True, help_text="Empty for the platform's model.")
    temperature = models.FloatField(
        null=True,
        blank=True,
        validators=[MinValueValidator(0), MaxValueValidator(2)],
        help_text="From 0 to 2. Empty for the model's own default.",
    )
    takes_tasks = models.BooleanField(
        default=True, help_text="Off for a card that only a workflow calls, such as the planner."
    )
    enabled = models.BooleanField(default=True)

    class Meta(Owned.Meta):
        ordering = ["priority", "name"]
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "name"], name="agent_name", violation_error_message="An agent has this name already."
            )
        ]

    def __str__(self) -> str:
        return self.name


class Roster(Owned):
    """A tenant's enabled cards at one moment. Never changed, so a run that points at one keeps its agents."""

    cards = models.JSONField()


class Call(Scoped):
    """The ledger: one row for each exchange with a model."""

    # No constraint: checking it would lock the tenant's row from every worker's every commit.
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_constraint=False, db_index=False)
    run_id = models.UUIDField(db_index=True)
    task = models.TextField()
    agent = models.TextField()
    model = models.TextField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    estimated = models.BooleanField(
        help_text="The server reported no usage, so the tokens come from the text's length."
    )
    cost = models.DecimalField(max_digits=18, decimal_places=9, null=True, help_text="US dollars. Null if unknown.")
    seconds = models.FloatField()
    at = models.DateTimeField()
