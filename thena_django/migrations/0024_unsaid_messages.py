from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0023_uploads_and_corrections"),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="is_unsaid",
            field=models.BooleanField(db_default=False, default=False, verbose_name="not sent"),
        ),
    ]
