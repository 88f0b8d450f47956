from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def mark_messages_with_files(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    attachments = apps.get_model("thena_django", "Attachment").objects.using(alias)
    messages = apps.get_model("thena_django", "Message").objects.using(alias)
    messages.filter(pk__in=attachments.values("inbound__message")).update(has_files=True)


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0003_unknown_cost_of_earlier_calls"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("storage", models.TextField()),
                ("path", models.TextField()),
                ("kept_until", models.DateTimeField()),
                ("is_abandoned", models.BooleanField(default=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="attachment",
            name="digest",
            field=models.CharField(blank=True, db_default="", default="", max_length=64),
        ),
        migrations.AddField(
            model_name="attachment",
            name="is_required",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="attachment",
            name="message",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="attachments",
                to="thena_django.message",
                verbose_name="message",
            ),
        ),
        migrations.AddField(
            model_name="attachment",
            name="move_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="attachment",
            name="number",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="message",
            name="has_files",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AlterField(
            model_name="attachment",
            name="inbound",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="attachments",
                to="thena_django.inboundmessage",
                verbose_name="inbound message",
            ),
        ),
        migrations.AddIndex(
            model_name="attachment",
            index=models.Index(
                condition=models.Q(("move_at__isnull", False)),
                fields=["move_at"],
                name="thena_attachment_move",
            ),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(
                fields=("message", "number"), name="thena_attachment_place"
            ),
        ),
        migrations.AddField(
            model_name="storedfile",
            name="attachment",
            field=models.OneToOneField(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="stored_file",
                to="thena_django.attachment",
            ),
        ),
        migrations.AddIndex(
            model_name="storedfile",
            index=models.Index(
                condition=models.Q(("attachment", None)),
                fields=["kept_until"],
                name="thena_storedfile_unused",
            ),
        ),
        migrations.RunPython(mark_messages_with_files, migrations.RunPython.noop),
    ]
