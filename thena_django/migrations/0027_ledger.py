import uuid
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0026_traceparents"),
    ]

    operations = [
        migrations.AlterField(
            model_name="run",
            name="end_cause",
            field=models.CharField(
                blank=True,
                choices=[
                    ("held", "Staff hold the conversation."),
                    ("taken_over", "Staff took over the conversation."),
                    ("interrupted", "A newer message interrupted it."),
                    ("ceiling", "A spending ceiling was reached."),
                ],
                max_length=16,
            ),
        ),
        migrations.CreateModel(
            name="LedgerEntry",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.DateField(verbose_name="day")),
                ("tenant", models.CharField(blank=True, max_length=255, verbose_name="tenant")),
                ("workflow", models.CharField(max_length=100, verbose_name="workflow")),
                ("model", models.CharField(blank=True, max_length=255, verbose_name="model")),
                ("calls", models.BigIntegerField(default=0, verbose_name="model calls")),
                ("tokens", models.BigIntegerField(default=0, verbose_name="tokens")),
                (
                    "cost_usd",
                    models.DecimalField(
                        decimal_places=10, default=0, max_digits=28, verbose_name="cost (USD)"
                    ),
                ),
                (
                    "unpriced_calls",
                    models.BigIntegerField(default=0, verbose_name="calls of unknown cost"),
                ),
                (
                    "estimated_calls",
                    models.BigIntegerField(default=0, verbose_name="estimated calls"),
                ),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                ("opened_at", models.DateTimeField(blank=True, editable=False, null=True)),
            ],
            options={
                "verbose_name": "ledger entry",
                "verbose_name_plural": "spending",
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(fields=["day"], name="thena_ledger_day"),
                    models.Index(fields=["tenant", "day"], name="thena_ledger_tenant"),
                    models.Index(
                        condition=models.Q(("opened_at__isnull", False)),
                        fields=["opened_at"],
                        name="thena_ledger_open",
                    ),
                ],
            },
        ),
    ]
