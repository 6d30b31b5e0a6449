from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from tenants.models import Owned

ASSISTANT = "assistant"
PLANNER = "planner"
NAME = RegexValidator(r"^\w[\w-]*\Z", "Use letters, digits, hyphens and underscores.")


class Agent(Owned):
    """A card: who an agent is and what it is good at."""

    class ToolUse(models.TextChoices):
        OPTIONAL = "optional", "Optional: if the model cannot call tools, it answers without and says so"
        NEEDED = "needed", "Needed: if the model cannot call tools, the task fails"
        ESSENTIAL = "essential", "Essential: as needed, and an answer that rests on no tool's result says so"

    name = models.CharField(max_length=64, validators=[NAME])
    description = models.CharField(max_length=500, blank=True, help_text="One line for people and for the planner.")
    instructions = models.TextField(blank=True, help_text="The agent's system prompt.")
    capabilities = models.JSONField(default=list, blank=True, help_text="Tasks are assigned by matching these.")
    priority = models.IntegerField(default=100, help_text="Lower wins a tie.")
    provider = models.CharField(
        max_length=64, blank=True, help_text="A provider's name, or “platform”. Empty for the tenant's default."
    )
    model = models.CharField(max_length=200, blank=True, help_text="Empty for the provider's own model.")
    fallback_provider = models.CharField(max_length=64, blank=True, help_text="Empty for the same provider.")
    fallback_model = models.CharField(max_length=200, blank=True, help_text="Used while the model keeps failing.")
    temperature = models.FloatField(
        null=True,
        blank=True,
        validators=[MinValueValidator(0), MaxValueValidator(2)],
        help_text="From 0 to 2. Empty for the model's own default.",
    )
    tools = models.JSONField(default=list, blank=True, help_text="The only tools that it may call, by name.")
    tool_use = models.CharField(max_length=10, choices=ToolUse, default=ToolUse.NEEDED)
    max_turns = models.PositiveSmallIntegerField(
        default=8,
        validators=[MinValueValidator(1), MaxValueValidator(100)],
        help_text="The most exchanges with the model for one answer. In the last it may not call a tool.",
    )
    knowledge = models.JSONField(default=list, blank=True, help_text="The collections that it searches, by name.")
    memory = models.BooleanField(default=False, help_text="It keeps notes about each user.")
    reflections = models.PositiveSmallIntegerField(
        default=0,
        validators=[MaxValueValidator(5)],
        help_text="How often it may try again when the guard or its critic refuses an answer.",
    )
    critic = models.CharField(max_length=64, blank=True, help_text="An agent that judges each answer.")
    cache = models.BooleanField(default=False, help_text="For a day, the very same request gets the same reply free.")
    takes_tasks = models.BooleanField(
        default=True, help_text="Off for a card that only a workflow calls, such as the planner."
    )
    enabled = models.BooleanField(default=True)
    python = models.BooleanField(default=False, editable=False, help_text="An installed class does its work.")
    declared = models.JSONField(default=dict, editable=False, help_text="What that class last set on the card.")

    class Meta(Owned.Meta):
        ordering = ["priority", "name"]
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "name"], name="agent_name", violation_error_message="An agent has this name already."
            )
        ]

    def __str__(self) -> str:
        return self.name


class PythonGrant(Agent):
    """A Python agent's card, as the platform owner sees it. That a tenant has the card is the grant."""

    class Meta:
        proxy = True
        verbose_name = "Python agent grant"


class Roster(Owned):
    """A tenant's enabled cards at one moment. Never changed, so a run that points at one keeps its agents."""

    cards = models.JSONField()


class Note(Owned):
    """Something that an agent chose to remember about one user."""

    agent = models.CharField(max_length=64)
    user = models.CharField(max_length=200)
    text = models.TextField()

    class Meta(Owned.Meta):
        indexes = [models.Index(fields=["tenant", "agent", "user", "-created_at"], name="note_newest")]

    def __str__(self) -> str:
        return f"Note {self.id.hex[:8]} by {self.agent}"  # not its text, which logs would keep after it is deleted
