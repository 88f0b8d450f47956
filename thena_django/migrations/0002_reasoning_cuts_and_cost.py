from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="is_cut",
            field=models.BooleanField(db_default=False, default=False, verbose_name="cut short"),
        ),
        migrations.AddField(
            model_name="message",
            name="is_refused",
            field=models.BooleanField(
                db_default=False, default=False, verbose_name="refused by the content filter"
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="reasoning",
            field=models.JSONField(blank=True, null=True, verbose_name="reasoning"),
        ),
        migrations.AddField(
            model_name="run",
            name="estimated_calls",
            field=models.PositiveIntegerField(
                db_default=0, default=0, verbose_name="estimated calls"
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="is_cut",
            field=models.BooleanField(db_default=False, default=False, verbose_name="cut short"),
        ),
        migrations.AddField(
            model_name="run",
            name="unpriced_calls",
            field=models.PositiveIntegerField(
                db_default=0, default=0, verbose_name="calls of unknown cost"
            ),
        ),
        migrations.AddField(
            model_name="step",
            name="estimated_calls",
            field=models.PositiveIntegerField(
                db_default=0, default=0, verbose_name="estimated calls"
            ),
        ),
        migrations.AddField(
            model_name="step",
            name="unpriced_calls",
            field=models.PositiveIntegerField(
                db_default=0, default=0, verbose_name="calls of unknown cost"
            ),
        ),
    ]
