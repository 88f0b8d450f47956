import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0010_hard_times"),
    ]

    operations = [
        migrations.CreateModel(
            name="DraftPiece",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step_number", models.PositiveIntegerField()),
                ("draft_version", models.PositiveIntegerField()),
                ("length", models.PositiveIntegerField()),
                ("text", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="thena_django.run",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("run", "step_number", "draft_version", "length"),
                        name="thena_draft_piece_place",
                    )
                ],
            },
        ),
    ]
