from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def mark_earlier_chats(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Mark the chats that only their session id told apart. An inbox may be named "playground"."""
    alias = schema_editor.connection.alias
    conversations = apps.get_model("thena_django", "Conversation").objects.using(alias)
    runs = apps.get_model("thena_django", "Run").objects.using(alias)
    chats = conversations.filter(inbox="", session_id__regex=r"^playground:[0-9a-f]{12}$")
    chats.update(is_playground=True)
    runs.filter(conversation__in=chats).update(is_playground=True)


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0005_coded_reasons"),
    ]

    operations = [
        *(
            migrations.AddField(
                model_name=model_name,
                name="is_playground",
                field=models.BooleanField(
                    db_default=False, default=False, editable=False, verbose_name="playground"
                ),
            )
            for model_name in ("conversation", "run")
        ),
        migrations.RunPython(mark_earlier_chats, migrations.RunPython.noop, elidable=True),
    ]
