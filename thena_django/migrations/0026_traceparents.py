from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0025_citations"),
    ]

    operations = [
        migrations.AddField(
            model_name="inboundmessage",
            name="traceparent",
            field=models.CharField(
                blank=True, db_default="", default="", editable=False, max_length=55
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="traceparent",
            field=models.CharField(
                blank=True, db_default="", default="", editable=False, max_length=55
            ),
        ),
    ]
