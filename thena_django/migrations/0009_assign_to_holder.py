from typing import Any

from django.db import migrations
from django.db.models import F


def assign_to_holder(apps: Any, schema_editor: Any) -> None:
    rows = apps.get_model("thena_django", "Conversation").objects
    held = rows.using(schema_editor.connection.alias).filter(held_by__isnull=False)
    held.update(assigned_to=F("held_by"))


class Migration(migrations.Migration):
    dependencies = [("thena_django", "0008_front_desk")]

    operations = [migrations.RunPython(assign_to_holder, migrations.RunPython.noop)]
