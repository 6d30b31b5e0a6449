import uuid

import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0001_initial"),
        ("artifacts", "0001_initial"),
        ("tenants", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Shift",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("host", models.CharField(max_length=255)),
                ("pid", models.IntegerField()),
                ("private", models.BooleanField(help_text="Works on chosen runs and takes no others.")),
                (
                    "local_model",
                    models.CharField(blank=True, help_text="Set if it uses the small built-in model.", max_length=255),
                ),
                ("renewed_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="RoutingRule",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created at")),
                ("name", models.CharField(max_length=100, verbose_name="name")),
                (
                    "position",
                    models.IntegerField(
                        default=100,
                        help_text="Rules are tried from the lowest. The first that fits wins.",
                        verbose_name="position",
                    ),
                ),
                (
                    "match",
                    models.CharField(
                        choices=[
                            ("any", "The request contains one of the phrases"),
                            ("only", "The request is made of these phrases alone"),
                        ],
                        default="any",
                        max_length=4,
                        verbose_name="match",
                    ),
                ),
                ("phrases", models.JSONField(blank=True, default=list, verbose_name="phrases")),
                (
                    "min_words",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="Fits only requests at least this long. A Chinese character counts as one word.",
                        verbose_name="min words",
                    ),
                ),
                ("workflow", models.CharField(max_length=64, verbose_name="workflow")),
                ("enabled", models.BooleanField(default=True, verbose_name="enabled")),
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
                "verbose_name": "routing rule",
                "verbose_name_plural": "routing rules",
                "ordering": ["position", "name"],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created at")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("paused", "Paused"),
                            ("succeeded", "Succeeded"),
                            ("partial", "Partial"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("workflow", models.CharField(max_length=64, verbose_name="workflow")),
                (
                    "route",
                    models.CharField(
                        blank=True,
                        help_text="The routing rule that chose the workflow.",
                        max_length=100,
                        verbose_name="route",
                    ),
                ),
                ("preset", models.CharField(blank=True, max_length=64, verbose_name="preset")),
                (
                    "pause_reason",
                    models.CharField(blank=True, help_text="Set while Tutti itself has paused it.", max_length=20),
                ),
                ("idempotency_key", models.CharField(blank=True, max_length=255)),
                ("request_digest", models.CharField(blank=True, max_length=64)),
                (
                    "traceparent",
                    models.CharField(blank=True, help_text="The span that started it, if it is traced.", max_length=55),
                ),
                (
                    "wake_at",
                    models.DateTimeField(
                        help_text="From when a shift may claim it. Null while held or parked.", null=True
                    ),
                ),
                (
                    "fence",
                    models.BigIntegerField(
                        default=0, help_text="Raised by a claim, takeover or cancel. Each write checks it."
                    ),
                ),
                (
                    "signals",
                    models.BigIntegerField(default=0, help_text="Raised by whatever may let a waiting branch move."),
                ),
                ("seq", models.BigIntegerField(default=0, help_text="The number of its last event.")),
                (
                    "crashes",
                    models.IntegerField(
                        default=0, help_text="Workers that died holding it since it last made progress."
                    ),
                ),
                (
                    "last_batch",
                    models.BigIntegerField(default=0, help_text="Tells the journal whether a doubtful commit landed."),
                ),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True, verbose_name="ended at")),
                ("error", models.TextField(blank=True, verbose_name="error")),
                ("options", models.JSONField(default=dict)),
                ("context", models.JSONField(default=dict)),
                ("plan", models.JSONField(null=True)),
                ("input", models.TextField(verbose_name="input")),
                ("output", models.TextField(blank=True, verbose_name="output")),
                (
                    "continues",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orchestration.run",
                    ),
                ),
                (
                    "forked_from",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="orchestration.run",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="+",
                        to="artifacts.project",
                    ),
                ),
                (
                    "roster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="+",
                        to="agents.roster",
                    ),
                ),
                (
                    "started_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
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
                (
                    "shift",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="orchestration.shift",
                    ),
                ),
            ],
            options={
                "verbose_name": "run",
                "verbose_name_plural": "runs",
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("agent", models.TextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("timed_out", "Timed Out"),
                            ("skipped", "Skipped"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=10,
                    ),
                ),
                ("attempt", models.IntegerField(default=0)),
                (
                    "failures",
                    models.JSONField(
                        default=dict, help_text="Attempts that failed, as against being interrupted, by kind."
                    ),
                ),
                (
                    "spent",
                    models.FloatField(default=0, help_text="Seconds of its time-out that earlier attempts used."),
                ),
                (
                    "ticking_since",
                    models.DateTimeField(help_text="Set while its time-out runs, and left by a crash.", null=True),
                ),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("retry_at", models.DateTimeField(null=True)),
                ("advice", models.TextField(blank=True)),
                ("error", models.TextField(blank=True)),
                ("output", models.TextField(blank=True)),
                ("transcript", models.TextField(blank=True, help_text="Its attempts. See `telemetry.transcripts`.")),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="orchestration.run"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Preset",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created at")),
                (
                    "name",
                    models.CharField(
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^\\w[\\w-]*\\Z", "Use letters, digits, hyphens and underscores."
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                ("description", models.CharField(blank=True, max_length=500, verbose_name="description")),
                (
                    "sample_input",
                    models.TextField(blank=True, help_text="Offered in the console.", verbose_name="sample input"),
                ),
                (
                    "settings",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="Any fields of a new run but input. A request's own fields win.",
                        verbose_name="settings",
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
                "verbose_name": "preset",
                "verbose_name_plural": "presets",
                "ordering": ["name"],
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("tenant", "name"),
                        name="preset_name",
                        violation_error_message="A preset has this name already.",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.BigIntegerField()),
                ("type", models.TextField()),
                ("task", models.TextField(blank=True)),
                ("at", models.DateTimeField()),
                (
                    "announced",
                    models.BooleanField(db_default=False, help_text="It has a position in the tenant's feed."),
                ),
                ("data", models.JSONField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="orchestration.run"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(
                        condition=models.Q(
                            ("announced", False),
                            models.Q(
                                ("type", "run.start"),
                                ("type", "run.waiting"),
                                ("type", "run.paused"),
                                ("type", "run.resumed"),
                                ("type", "run.retried"),
                                ("type", "run.end"),
                                ("type", "approval.requested"),
                                ("type", "approval.decided"),
                                ("type", "budget.warning"),
                                _connector="OR",
                            ),
                        ),
                        fields=["tenant", "at"],
                        name="event_unannounced",
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "-created_at"], name="run_newest"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "status", "-created_at"], name="run_newest_by_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("wake_at__isnull", False)), fields=["tenant", "wake_at"], name="run_due"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("shift__isnull", False)), fields=["shift", "tenant"], name="run_held"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("tenant", "idempotency_key"),
                name="run_idempotency",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("shift", None), ("wake_at", None), _connector="OR"), name="run_held_or_due"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("status__in", ["succeeded", "partial", "failed", "cancelled"]), _negated=True),
                    models.Q(("shift", None), ("wake_at", None)),
                    _connector="OR",
                ),
                name="run_ended_is_at_rest",
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(fields=("run", "name"), name="task_name"),
        ),
    ]
