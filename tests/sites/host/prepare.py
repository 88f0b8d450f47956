"""Does in one process what a deploy does, and prints an API key for each member."""

import django
from django.contrib.auth import get_user_model
from django.contrib.auth.hashers import make_password
from django.core.management import call_command

django.setup()
call_command("check")
call_command("makemigrations", "host", verbosity=0)
call_command("migrate", verbosity=0)
call_command("collectstatic", interactive=False, verbosity=0)
for email, is_boss in (("boss@example.com", True), ("ana@example.com", False)):
    get_user_model().objects.create(
        email=email, password=make_password("secret"), is_staff=is_boss, is_superuser=is_boss
    )
    call_command("thena_apikey", email)
