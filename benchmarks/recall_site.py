"""A site with a throw-away database for the recall benchmarks. DATABASE_URL picks PostgreSQL."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import dj_database_url
import django
from django.conf import settings
from django.db import connection


@contextmanager
def site(*, postgres=False, **thena):
    if postgres:
        thena["SEARCH"] = {"BACKEND": "thena_django.memory.PostgresSearch"}
    with tempfile.TemporaryDirectory() as folder:
        if url := os.environ.get("DATABASE_URL"):
            database = dj_database_url.parse(url) | {"TEST": {"NAME": f"recall_{os.getpid()}"}}
        else:
            database = {
                "ENGINE": "django.db.backends.sqlite3",
                "TEST": {"NAME": str(Path(folder, "recall.sqlite3"))},
                "OPTIONS": {"init_command": "PRAGMA journal_mode=WAL"},
            }
        settings.configure(
            INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "thena_django"],
            DATABASES={"default": database},
            THENA=thena,
        )
        django.setup()
        name = connection.creation.create_test_db(verbosity=0, serialize=False)
        try:
            yield
        finally:
            connection.creation.destroy_test_db(name, verbosity=0)
