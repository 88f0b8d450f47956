import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0013_rich_messages"),
    ]

    operations = [
        migrations.AddField(
            model_name="step",
            name="call_id",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="step",
            name="earlier_seconds",
            field=models.FloatField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="step",
            name="failed_attempts",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="step",
            name="halted_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="step",
            name="late_result",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="step",
            name="outcome",
            field=models.CharField(
                blank=True,
                choices=[
                    ("not_made", "Not made"),
                    ("over_budget", "Over budget"),
                    ("no_thread", "No free thread"),
                    ("interrupted", "Interrupted"),
                    ("timed_out", "Timed out"),
                    ("crashed", "Worker lost"),
                    ("parked", "Model unavailable"),
                ],
                db_default="",
                default="",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="step",
            name="resumed_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.CreateModel(
            name="FailedAttempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("is_crash", models.BooleanField(default=False)),
                ("ended_at", models.DateTimeField(verbose_name="ended")),
                ("elapsed", models.FloatField(default=0)),
                ("worker", models.CharField(blank=True, max_length=255, verbose_name="worker")),
                ("error", models.TextField(blank=True, verbose_name="error")),
                ("coded_error", models.JSONField(blank=True, editable=False, null=True)),
                ("traceback", models.TextField(blank=True, verbose_name="traceback")),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="failed_attempts",
                        to="thena_django.run",
                        verbose_name="run",
                    ),
                ),
            ],
            options={
                "verbose_name": "failed attempt",
                "verbose_name_plural": "failed attempts",
                "default_permissions": (),
            },
        ),
    ]
