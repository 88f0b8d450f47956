import uuid
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0029_approval_tool_schema"),
    ]

    operations = [
        migrations.CreateModel(
            name="IndexedRow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("dataset", models.CharField(max_length=100)),
                ("declaration", models.TextField()),
                ("key", models.TextField()),
                ("tenant", models.CharField(max_length=255, null=True)),
                ("parts", models.JSONField(default=dict)),
                ("problems", models.JSONField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("claim", models.UUIDField(null=True)),
                ("is_changed", models.BooleanField(default=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("failures", models.PositiveIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="RowChange",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("dataset", models.CharField(max_length=100)),
                ("declaration", models.TextField()),
                ("key", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="memoryentry",
            name="row",
            field=models.TextField(blank=True, editable=False, null=True),
        ),
        migrations.AddIndex(
            model_name="memoryentry",
            index=models.Index(
                condition=models.Q(("row__isnull", False)),
                fields=["row", "dataset"],
                name="thena_memory_rows",
            ),
        ),
        migrations.AddIndex(
            model_name="indexedrow",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["due_at", "id"],
                name="thena_indexed_row_due",
            ),
        ),
        migrations.AddConstraint(
            model_name="indexedrow",
            constraint=models.UniqueConstraint(
                fields=("dataset", "declaration", "key"), name="thena_indexed_row_key"
            ),
        ),
    ]
