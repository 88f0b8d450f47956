import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0019_approvals_and_confirmations"),
    ]

    operations = [
        migrations.CreateModel(
            name="ConversationState",
            fields=[
                (
                    "conversation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="stored_state",
                        serialize=False,
                        to="thena_django.conversation",
                    ),
                ),
                ("values", models.JSONField(blank=True, default=dict)),
                ("chains", models.JSONField(blank=True, default=dict)),
            ],
            options={
                "verbose_name": "conversation state",
                "verbose_name_plural": "conversation states",
                "default_permissions": (),
            },
        ),
    ]
