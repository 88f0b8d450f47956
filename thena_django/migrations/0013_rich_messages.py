from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0012_notices"),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="rich",
            field=models.JSONField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="outboundmessage",
            name="rich",
            field=models.JSONField(blank=True, editable=False, null=True),
        ),
    ]
