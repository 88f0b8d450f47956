from typing import Any

import django.utils.timezone
from django.db import migrations, models


def add_ingested_files(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    entries = apps.get_model("thena_django", "MemoryEntry").objects.using(database)
    files = entries.exclude(file="").values_list("tenant", "dataset", "file")
    Document = apps.get_model("thena_django", "Document")
    Document.objects.using(database).bulk_create(
        (
            Document(tenant=tenant, dataset=dataset, name=name, updated_at=updated_at)
            for tenant, dataset, name, updated_at in files.annotate(models.Max("created_at"))
        ),
        batch_size=500,
    )


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0020_conversation_state"),
    ]

    operations = [
        migrations.CreateModel(
            name="Document",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tenant", models.CharField(blank=True, max_length=255, verbose_name="tenant")),
                ("dataset", models.CharField(max_length=100, verbose_name="dataset")),
                ("name", models.TextField(verbose_name="name")),
                (
                    "origin",
                    models.CharField(
                        choices=[("command", "thena_ingest"), ("code", "The site's code")],
                        default="command",
                        max_length=16,
                        verbose_name="origin",
                    ),
                ),
                (
                    "updated_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="updated"),
                ),
            ],
            options={
                "verbose_name": "document",
                "verbose_name_plural": "documents",
            },
        ),
        migrations.AddField(
            model_name="memoryentry",
            name="page",
            field=models.PositiveIntegerField(
                blank=True, editable=False, null=True, verbose_name="page"
            ),
        ),
        migrations.AddField(
            model_name="memoryentry",
            name="title",
            field=models.TextField(
                blank=True, db_default="", default="", editable=False, verbose_name="title"
            ),
        ),
        migrations.AddField(
            model_name="memoryentry",
            name="url",
            field=models.TextField(
                blank=True, db_default="", default="", editable=False, verbose_name="URL"
            ),
        ),
        migrations.AddIndex(
            model_name="memoryentry",
            index=models.Index(
                condition=models.Q(("run__isnull", True)),
                fields=["file", "dataset", "tenant"],
                name="thena_memory_passages",
            ),
        ),
        migrations.AddConstraint(
            model_name="document",
            constraint=models.UniqueConstraint(
                fields=("tenant", "dataset", "name"), name="thena_document_name"
            ),
        ),
        migrations.RunPython(add_ingested_files, migrations.RunPython.noop),
    ]
