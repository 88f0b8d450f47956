import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0031_missing_answers"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="PromptVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agent", models.CharField(max_length=255, verbose_name="agent")),
                ("tenant", models.CharField(blank=True, max_length=255, verbose_name="tenant")),
                ("number", models.PositiveIntegerField(verbose_name="number")),
                ("text", models.TextField(blank=True, verbose_name="prompt")),
                ("provider", models.CharField(blank=True, max_length=255, verbose_name="provider")),
                ("note", models.CharField(blank=True, max_length=255, verbose_name="note")),
                ("base_text", models.TextField(blank=True, editable=False)),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                ("published_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("is_live", models.BooleanField(default=False, editable=False)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "previous",
                    models.ForeignKey(
                        blank=True,
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="thena_django.promptversion",
                    ),
                ),
            ],
            options={
                "verbose_name": "prompt version",
                "verbose_name_plural": "prompt versions",
                "permissions": [
                    ("draft_promptversion", "Can draft a prompt version"),
                    ("publish_promptversion", "Can publish a prompt version"),
                    ("roll_back_promptversion", "Can roll back a prompt version"),
                ],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="PromptRelease",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agent", models.CharField(max_length=255)),
                ("tenant", models.CharField(blank=True, max_length=255)),
                (
                    "kind",
                    models.CharField(
                        choices=[("publish", "Published"), ("rollback", "Rolled back")],
                        max_length=16,
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="thena_django.promptversion",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="RunPrompt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agent", models.CharField(max_length=255, verbose_name="agent")),
                ("tenant", models.CharField(blank=True, max_length=255, verbose_name="tenant")),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="prompts",
                        to="thena_django.run",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="thena_django.promptversion",
                    ),
                ),
            ],
            options={
                "verbose_name": "prompt of a run",
                "verbose_name_plural": "prompts of runs",
                "default_permissions": (),
            },
        ),
        migrations.AddConstraint(
            model_name="promptversion",
            constraint=models.UniqueConstraint(
                fields=("agent", "tenant", "number"), name="thena_prompt_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="promptversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_live", True)),
                fields=("agent", "tenant"),
                name="thena_prompt_one_live",
            ),
        ),
        migrations.AddIndex(
            model_name="promptrelease",
            index=models.Index(fields=["agent", "tenant", "id"], name="thena_prompt_releases"),
        ),
        migrations.AddIndex(
            model_name="runprompt",
            index=models.Index(fields=["version", "agent", "id"], name="thena_prompt_runs"),
        ),
        migrations.AddIndex(
            model_name="runprompt",
            index=models.Index(
                fields=["version", "agent", "tenant", "id"], name="thena_prompt_tenant_runs"
            ),
        ),
        migrations.AddConstraint(
            model_name="runprompt",
            constraint=models.UniqueConstraint(fields=("run", "agent"), name="thena_run_prompt"),
        ),
    ]
