import datetime
import uuid

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="TeamSettings",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created at")),
                (
                    "specification_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=300),
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
                        verbose_name="specification time",
                    ),
                ),
                (
                    "architecture_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=600),
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
                        verbose_name="architecture time",
                    ),
                ),
                (
                    "development_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=1200),
                        help_text="For the code and the tests, and as much again for fixes.",
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
                        verbose_name="development time",
                    ),
                ),
                (
                    "testing_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=900),
                        help_text="For all test runs. Review, mutation and release each get as much.",
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
                        verbose_name="testing time",
                    ),
                ),
                (
                    "run_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=7200),
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
                        verbose_name="time for the whole run",
                    ),
                ),
                (
                    "send_back_at",
                    models.CharField(
                        choices=[
                            ("major", "Major: the code lacks part of the design, or goes against it"),
                            ("minor", "Minor too: the code has more than the design"),
                        ],
                        default="major",
                        max_length=10,
                        verbose_name="violations that send code back",
                    ),
                ),
                (
                    "review_rounds",
                    models.PositiveSmallIntegerField(
                        default=2,
                        help_text="How often in a row a review sends code back. What remains then needs a waiver.",
                        validators=[django.core.validators.MaxValueValidator(10)],
                        verbose_name="review rounds",
                    ),
                ),
                (
                    "mutation_target",
                    models.PositiveSmallIntegerField(
                        default=85,
                        help_text="The percentage of planted bugs that tests must find.",
                        validators=[django.core.validators.MaxValueValidator(100)],
                        verbose_name="mutation target",
                    ),
                ),
                (
                    "mutate_after_delivery",
                    models.BooleanField(
                        default=False,
                        help_text="Deliver first, then run the mutation check and record a shortfall as debt.",
                        verbose_name="mutate after delivery",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "verbose_name": "team settings",
                "verbose_name_plural": "team settings",
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("tenant",), name="team_settings_once")],
            },
        ),
    ]
