"""The demo as `make demo` serves it: its own settings, in a process of its own."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

from django.conf import settings
from django.db import connection

from tests.support.processes import ROOT, daphne


def environment(**variables):
    """It shares the test's database, and no variable of the developer's reaches a real service."""
    name = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite":
        database_url = f"sqlite:///{name}"
    else:
        database_url = urlsplit(os.environ["DATABASE_URL"])._replace(path=f"/{name}").geturl()
    return {
        "DJANGO_SETTINGS_MODULE": "project.settings",
        "DATABASE_URL": database_url,
        "SECRET_KEY": settings.SECRET_KEY,
        "STAND_IN_SECONDS_PER_WORD": "0.005",
        **dict.fromkeys(["OPENAI_API_KEY", "OPENAI_BASE_URL", "MODEL_API"], ""),
        **dict.fromkeys(["ALLOWED_HOSTS", "TIME_ZONE"], ""),
        **{name: "" for name in os.environ if name.startswith("WHATSAPP_")},
    } | variables


def serve(port=None, **variables):
    return daphne("project.asgi:application", port, env=environment(**variables))


def manage(*arguments, **variables):
    command = [sys.executable, "manage.py", *arguments]
    env = os.environ | environment(**variables)
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
