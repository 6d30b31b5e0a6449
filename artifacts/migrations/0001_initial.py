import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created at")),
                ("name", models.CharField(max_length=200, verbose_name="name")),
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
                "verbose_name": "project",
                "verbose_name_plural": "projects",
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created at")),
                ("kind", models.SlugField(db_index=False)),
                (
                    "revision",
                    models.PositiveIntegerField(
                        help_text="How many versions of this kind came before it in the project."
                    ),
                ),
                (
                    "format",
                    models.CharField(
                        choices=[("markdown", "Markdown"), ("json", "JSON"), ("text", "Text"), ("tree", "Files")],
                        max_length=10,
                    ),
                ),
                ("digest", models.CharField(help_text="The SHA-256 of the content.", max_length=64)),
                ("size", models.PositiveBigIntegerField(help_text="In bytes.")),
                ("producer", models.CharField(help_text="The agent, check or person that made it.", max_length=150)),
                ("run_id", models.UUIDField(db_index=True, null=True)),
                ("step", models.TextField(blank=True)),
                ("trace_id", models.CharField(blank=True, max_length=64)),
                (
                    "stale",
                    models.BooleanField(default=False, help_text="Something that it was built on has been replaced."),
                ),
                (
                    "superseded",
                    models.BooleanField(default=False, help_text="The project has a newer version of this kind."),
                ),
                (
                    "announced",
                    models.BooleanField(default=False, help_text="It has a position in the tenant's event feed."),
                ),
                ("feedback", models.ManyToManyField(related_name="+", to="artifacts.version")),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="versions", to="artifacts.project"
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
                ("upstream", models.ManyToManyField(related_name="downstream", to="artifacts.version")),
            ],
            options={
                "verbose_name": "version",
                "verbose_name_plural": "versions",
                "ordering": ["created_at"],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddIndex(
            model_name="project",
            index=models.Index(fields=["tenant", "-created_at"], name="project_newest"),
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(fields=["tenant", "-created_at"], name="version_newest"),
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(
                condition=models.Q(("announced", False)), fields=["tenant", "created_at"], name="version_unannounced"
            ),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("project", "kind", "revision"), name="version_number_once"),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("project", "kind", "run_id", "step"), name="version_step_once"),
        ),
    ]
