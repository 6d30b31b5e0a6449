from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from tenants.models import Owned, Scoped, Tenant


class Call(Scoped):
    """The ledger: one row for each exchange with a model."""

    # No constraint: checking it would lock the tenant's row from every worker's every commit.
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_constraint=False, db_index=False)
    run_id = models.UUIDField(null=True, db_index=True)
    project_id = models.UUIDField(null=True)
    phase = models.TextField(_("phase"), blank=True)
    task = models.TextField(blank=True)
    agent = models.TextField(_("agent"), blank=True)
    provider = models.TextField(_("provider"), blank=True, help_text="Empty for the platform's.")
    model = models.TextField(_("model"))
    input_tokens = models.BigIntegerField()
    cached_tokens = models.BigIntegerField(default=0, help_text="The part of the input that the provider had cached.")
    output_tokens = models.BigIntegerField()
    estimated = models.BooleanField(
        _("estimated"), help_text="The server gave no usage, so the tokens come from the text's length."
    )
    cost = models.DecimalField(max_digits=18, decimal_places=9, null=True, help_text="US dollars. Null if unknown.")
    seconds = models.FloatField()
    at = models.DateTimeField()

    class Meta(Scoped.Meta):
        indexes = [models.Index(fields=["tenant", "at"], name="call_by_time")]
        verbose_name = _("ledger row")
        verbose_name_plural = _("ledger rows")

    def __str__(self) -> str:
        return f"Call to {self.model}"


class Budget(Owned):
    class Kind(models.TextChoices):
        MONTH = "month", _("The tenant's month")
        PLATFORM = "platform", _("The tenant's month on the platform's provider")  # the owner's grant and ceiling
        PROJECT = "project", _("A project")
        RUN = "run", _("A run")
        PHASE = "phase", _("A phase of each run")

    kind = models.CharField(_("kind"), max_length=10, choices=Kind)
    target = models.UUIDField(
        _("target"), null=True, blank=True, help_text=_("One project's or run's id. Empty for each of them.")
    )
    phase = models.CharField(
        _("phase"), max_length=64, blank=True, help_text=_("As the ledger names it, such as plan or tasks.")
    )
    max_tokens = models.PositiveBigIntegerField(
        _("max tokens"), null=True, blank=True, validators=[MaxValueValidator(10**15)]
    )
    max_cost = models.DecimalField(
        _("max cost in US dollars"),
        max_digits=14,
        decimal_places=4,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
    )

    class Meta(Owned.Meta):
        verbose_name = _("budget")
        verbose_name_plural = _("budgets")
        indexes = [models.Index(fields=["tenant", "target"], name="budget_target")]
        constraints = [
            models.UniqueConstraint(fields=["tenant", "kind", "phase"], condition=Q(target=None), name="budget_once"),
            models.UniqueConstraint(
                fields=["tenant", "target", "kind", "phase"],
                condition=Q(target__isnull=False),
                name="budget_once_a_target",
            ),
        ]

    def __str__(self) -> str:
        names = {"month": "monthly budget", "platform": "monthly ceiling on the platform's provider"}
        return names.get(self.kind) or (f"{self.phase} phase's budget" if self.phase else f"{self.kind}'s budget")

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        """Its tallies are added up afresh from the ledger, and so it can warn again."""
        super().save(*args, **kwargs)
        self.tallies.all().delete()
        if self.max_tokens is None and self.max_cost is None:  # nothing settles against a budget without limits
            Reservation.objects.filter(budget=self).delete()

    def clean(self) -> None:
        if self.target and self.kind not in (self.Kind.PROJECT, self.Kind.RUN):
            raise ValidationError({"target": _("Only a project's or a run's budget has a target.")})
        if self.kind and bool(self.phase) != (self.kind == self.Kind.PHASE):
            raise ValidationError(
                {"phase": _("Only a phase's budget names one.") if self.phase else _("Name the phase.")}
            )
        if self.max_tokens is None and self.max_cost is None and self.kind != self.Kind.PLATFORM:
            raise ValidationError(_("Give a limit in tokens, in money or in both."))
        same = Budget.objects.filter(kind=self.kind, target=self.target, phase=self.phase)
        if same.exclude(pk=self.pk).exists():
            raise ValidationError(_("Such a budget exists already. Change that one."))

    def validate_constraints(self, exclude: Any = None) -> None:
        """`clean` has said it in words."""


class PlatformGrant(Budget):
    """A budget of the kind `platform`, as the platform owner sees it. That a tenant has one is the grant."""

    class Meta:
        proxy = True
        verbose_name = _("model grant")
        verbose_name_plural = _("model grants")


class Tally(Scoped):
    """What the ledger holds against a budget for one month, project or run. Kept so that no call has to add it up."""

    budget = models.ForeignKey(Budget, models.CASCADE, related_name="tallies", db_index=False)
    key = models.CharField(max_length=40)
    tokens = models.BigIntegerField()
    cost = models.DecimalField(max_digits=18, decimal_places=9)
    warned = models.BooleanField(default=False)

    class Meta(Scoped.Meta):
        constraints = [models.UniqueConstraint(fields=["budget", "key"], name="tally_once")]


class Reservation(Scoped):
    """The most that one call in flight may cost."""

    budget = models.ForeignKey(Budget, models.CASCADE, related_name="+")
    key = models.CharField(max_length=40)
    run_id = models.UUIDField(db_index=True)
    step = models.TextField()
    tokens = models.BigIntegerField()
    cost = models.DecimalField(max_digits=18, decimal_places=9)
