import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0033_cases"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Replay",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="replays",
                        to="thena_django.promptversion",
                    ),
                ),
                ("change", models.JSONField(default=dict)),
                ("label", models.CharField(blank=True, max_length=255, verbose_name="change")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("stopped", "Stopped"),
                            ("aborted", "Aborted"),
                        ],
                        default="queued",
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                ("stop_reason", models.TextField(blank=True, verbose_name="stop reason")),
                ("coded_stop_reason", models.JSONField(blank=True, editable=False, null=True)),
                ("repeats", models.PositiveSmallIntegerField(default=1, verbose_name="repeats")),
                (
                    "max_cost_usd",
                    models.DecimalField(blank=True, decimal_places=10, max_digits=20, null=True),
                ),
                (
                    "cost_usd",
                    models.DecimalField(
                        decimal_places=10, default=0, max_digits=20, verbose_name="cost (USD)"
                    ),
                ),
                (
                    "unpriced_calls",
                    models.PositiveIntegerField(default=0, verbose_name="calls of unknown cost"),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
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
                    "finished_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="finished"),
                ),
                ("served_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("outage_since", models.DateTimeField(blank=True, editable=False, null=True)),
                ("probe_at", models.DateTimeField(blank=True, editable=False, null=True)),
            ],
            options={
                "verbose_name": "replay",
                "verbose_name_plural": "replays",
                "permissions": [
                    ("abort_replay", "Can abort replay"),
                    ("mark_replay", "Can mark a replay's results"),
                ],
                "default_permissions": ("add", "view", "delete"),
                "indexes": [
                    models.Index(
                        condition=models.Q(("finished_at__isnull", True)),
                        fields=["served_at"],
                        name="thena_replay_unfinished",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ReplayResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "replay",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="results",
                        to="thena_django.replay",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="replays",
                        to="thena_django.run",
                    ),
                ),
                (
                    "case",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="results",
                        to="thena_django.evalcase",
                    ),
                ),
                ("workflow", models.CharField(blank=True, max_length=100)),
                ("repeat", models.PositiveSmallIntegerField(default=1)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("skipped", "Not replayed"),
                        ],
                        default="queued",
                        max_length=16,
                        verbose_name="status",
                    ),
                ),
                ("problem", models.TextField(blank=True)),
                ("coded_problem", models.JSONField(blank=True, editable=False, null=True)),
                ("old", models.JSONField(blank=True, null=True)),
                ("new", models.JSONField(blank=True, null=True)),
                ("differences", models.JSONField(blank=True, default=list)),
                ("scores", models.JSONField(blank=True, default=list)),
                ("approximations", models.JSONField(blank=True, default=list)),
                (
                    "rank",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (0, "No difference"),
                            (1, "Another answer"),
                            (2, "Other tool calls"),
                            (3, "Failure"),
                        ],
                        default=0,
                    ),
                ),
                ("has_passed", models.BooleanField(blank=True, null=True)),
                (
                    "verdict",
                    models.CharField(
                        blank=True,
                        choices=[("better", "Better"), ("same", "Same"), ("worse", "Worse")],
                        max_length=8,
                        verbose_name="verdict",
                    ),
                ),
                (
                    "marked_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("epoch", models.PositiveIntegerField(default=0, editable=False)),
                ("lease_expires_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("crashes", models.PositiveSmallIntegerField(default=0, editable=False)),
                ("outages", models.PositiveIntegerField(default=0, editable=False)),
            ],
            options={
                "verbose_name": "replay result",
                "verbose_name_plural": "replay results",
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        fields=["replay", "status", "outages", "id"], name="thena_result_queue"
                    )
                ],
            },
        ),
    ]
