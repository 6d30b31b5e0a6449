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
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "specification_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=300),
                        help_text="For each version of the specification. As HH:MM:SS.",
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
                    ),
                ),
                (
                    "architecture_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=600),
                        help_text="For each version of the architecture. As HH:MM:SS.",
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
                    ),
                ),
                (
                    "development_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=1200),
                        help_text="For each version of the code or the tests. As HH:MM:SS.",
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
                    ),
                ),
                (
                    "testing_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=900),
                        help_text="For each review, test run and mutation check. As HH:MM:SS.",
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
                    ),
                ),
                (
                    "run_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=7200),
                        help_text="For the whole run. Waits for people do not count. As HH:MM:SS.",
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=7)),
                        ],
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
                    ),
                ),
                (
                    "mutation_target",
                    models.PositiveSmallIntegerField(
                        default=85,
                        help_text="The percentage of planted bugs that tests must find.",
                        validators=[django.core.validators.MaxValueValidator(100)],
                    ),
                ),
                (
                    "mutate_after_delivery",
                    models.BooleanField(
                        default=False,
                        help_text="Deliver first, then run the mutation check and record a shortfall as debt.",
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
