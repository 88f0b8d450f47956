"""A code beside each text that may be one of our sentences.

The columns are nullable: PostgreSQL rewrites no table, and the earlier release can still insert.
"""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("thena_django", "0004_message_files")]

    operations = [
        migrations.AddField(model, name, models.JSONField(blank=True, editable=False, null=True))
        for model, name in (
            ("approval", "coded_reason"),
            ("inboundmessage", "coded_problem"),
            ("outboundmessage", "coded_error"),
            ("run", "coded_reason"),
        )
    ]
