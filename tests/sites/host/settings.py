import json
import os
from pathlib import Path

from tests.settings import ALLOWED_HOSTS, MIDDLEWARE, PASSWORD_HASHERS, SECRET_KEY, TEMPLATES

__all__ = ["ALLOWED_HOSTS", "PASSWORD_HASHERS", "SECRET_KEY", "TEMPLATES"]

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "thena_django",
    "tests.sites.host",
]
MIDDLEWARE = [*MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
ROOT_URLCONF = "tests.sites.host.urls"
LOGIN_URL = "admin:login"
AUTH_USER_MODEL = "host.Member"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
TIME_ZONE = "Asia/Kolkata"
USE_THOUSAND_SEPARATOR = True

STATIC_URL = "/assets/"
STATIC_ROOT = Path(os.environ["HOST_HOME"]) / "assets"
STORAGES = {
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"}
}
# Written into HOST_HOME by `prepare`.
MIGRATION_MODULES = {"host": "host_migrations"}
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
}

globals().update(json.loads(os.environ["THENA_TEST_SETTINGS"]))
