import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0032_prompt_versions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="EvalCase",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tenant", models.CharField(blank=True, max_length=255, verbose_name="tenant")),
                (
                    "session_id",
                    models.CharField(blank=True, max_length=255, verbose_name="session"),
                ),
                (
                    "phone_number",
                    models.CharField(blank=True, max_length=255, verbose_name="phone"),
                ),
                ("phone_key", models.CharField(blank=True, editable=False, max_length=8)),
                ("contact_name", models.CharField(blank=True, max_length=255, verbose_name="name")),
                (
                    "is_playground",
                    models.BooleanField(
                        db_default=False, default=False, editable=False, verbose_name="playground"
                    ),
                ),
                ("name", models.CharField(max_length=255, verbose_name="name")),
                ("workflow", models.CharField(max_length=100, verbose_name="workflow")),
                ("recording", models.JSONField()),
                ("expectations", models.JSONField(blank=True, default=list)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                (
                    "run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cases",
                        to="thena_django.run",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="user",
                    ),
                ),
            ],
            options={
                "verbose_name": "test case",
                "verbose_name_plural": "test cases",
            },
        ),
    ]
