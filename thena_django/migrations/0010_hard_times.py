from typing import Any

from django.conf import settings
from django.db import migrations, models


def mark_awaited(apps: Any, schema_editor: Any) -> None:
    runs = apps.get_model("thena_django", "Run").objects.using(schema_editor.connection.alias)
    runs.filter(finished_at=None, run_at=None).exclude(conversation=None).update(is_awaited=True)


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0009_assign_to_holder"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ProviderOutage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=32, unique=True)),
                ("model", models.TextField(blank=True, verbose_name="model")),
                ("started_at", models.DateTimeField(verbose_name="started")),
                ("noticed_at", models.DateTimeField()),
                ("is_down", models.BooleanField(default=True)),
                ("release_at", models.DateTimeField()),
                ("release_size", models.PositiveIntegerField(default=1)),
            ],
            options={
                "verbose_name": "outage",
                "verbose_name_plural": "outages",
                "default_permissions": (),
            },
        ),
        migrations.RemoveIndex(
            model_name="run",
            name="thena_run_unfinished",
        ),
        migrations.AddField(
            model_name="run",
            name="batch_id",
            field=models.UUIDField(blank=True, editable=False, null=True, verbose_name="batch"),
        ),
        migrations.AddField(
            model_name="run",
            name="batch_index",
            field=models.PositiveIntegerField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="coded_queue_reason",
            field=models.JSONField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="is_awaited",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="run",
            name="parked_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="parked_on",
            field=models.CharField(blank=True, db_default="", default="", max_length=32),
        ),
        migrations.AddField(
            model_name="run",
            name="priority",
            field=models.SmallIntegerField(db_default=0, default=0, verbose_name="priority"),
        ),
        migrations.AddField(
            model_name="run",
            name="probe_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="queue_reason",
            field=models.TextField(
                blank=True, db_default="", default="", verbose_name="why it is queued"
            ),
        ),
        migrations.AddField(
            model_name="worker",
            name="is_healthy",
            field=models.BooleanField(db_default=True, default=True, verbose_name="healthy"),
        ),
        migrations.AddField(
            model_name="worker",
            name="stuck_threads",
            field=models.PositiveIntegerField(
                db_default=0, default=0, verbose_name="stuck threads"
            ),
        ),
        migrations.AlterField(
            model_name="outboundmessage",
            name="origin",
            field=models.CharField(
                choices=[
                    ("bot", "Bot"),
                    ("fallback", "Fallback reply"),
                    ("notice", "Notice of a delay"),
                    ("staff", "Staff"),
                    ("site", "The site"),
                ],
                max_length=16,
                verbose_name="origin",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", True)),
                fields=["status", "workflow", "tenant", "priority", "is_awaited", "due_at"],
                name="thena_run_lanes",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", True), ("parked_at__isnull", False)),
                fields=["parked_on", "probe_at"],
                name="thena_run_parked",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("batch_id__isnull", False)),
                fields=("batch_id", "batch_index"),
                name="thena_run_batch",
            ),
        ),
        migrations.RunPython(mark_awaited, migrations.RunPython.noop),
    ]
