from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("clinic", "0002_confirmations"),
    ]

    operations = [
        migrations.AddField(
            model_name="doctor",
            name="about",
            field=models.TextField(
                blank=True,
                help_text="The assistant may tell this to any patient.",
                verbose_name="about",
            ),
        ),
    ]
