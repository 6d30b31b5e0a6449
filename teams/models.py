from datetime import timedelta

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from tenants.models import Owned

LONGEST = timedelta(days=7)


def _limit(minutes: int, help_text: str) -> "models.DurationField[timedelta, timedelta]":
    return models.DurationField(
        default=timedelta(minutes=minutes),
        validators=[MinValueValidator(timedelta(seconds=1)), MaxValueValidator(LONGEST)],
        help_text=f"{help_text} As HH:MM:SS.",
    )


class TeamSettings(Owned):
    """How a tenant's teams work. A run keeps the values that it started with."""

    class Severity(models.TextChoices):
        MAJOR = "major", "Major: the code lacks part of the design, or goes against it"
        MINOR = "minor", "Minor too: the code has more than the design"

    specification_time = _limit(5, "For each version of the specification.")
    architecture_time = _limit(10, "For each version of the architecture.")
    development_time = _limit(20, "For each version of the code or the tests.")
    testing_time = _limit(15, "For each review, test run and mutation check.")
    run_time = _limit(120, "For the whole run. Waits for people do not count.")
    send_back_at = models.CharField(
        "violations that send code back", max_length=10, choices=Severity, default=Severity.MAJOR
    )
    review_rounds = models.PositiveSmallIntegerField(
        default=2,
        validators=[MaxValueValidator(10)],
        help_text="How often in a row a review sends code back. What remains then needs a waiver.",
    )
    mutation_target = models.PositiveSmallIntegerField(
        default=85,
        validators=[MaxValueValidator(100)],
        help_text="The percentage of planted bugs that tests must find.",
    )
    mutate_after_delivery = models.BooleanField(
        default=False, help_text="Deliver first, then run the mutation check and record a shortfall as debt."
    )

    class Meta(Owned.Meta):
        verbose_name = verbose_name_plural = "team settings"
        constraints = [models.UniqueConstraint(fields=["tenant"], name="team_settings_once")]

    def __str__(self) -> str:
        return "Team settings"
