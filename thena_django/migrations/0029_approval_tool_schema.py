from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0028_fill_ledger"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="tool_schema",
            field=models.JSONField(blank=True, editable=False, null=True),
        ),
    ]
