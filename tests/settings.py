"""Settings for the tests, and for the servers and workers that they start."""

import gc
import json
import os
import tempfile
from pathlib import Path

import dj_database_url

# At Python's default of 700, the garbage collector takes a tenth of the time. Benchmarks keep it.
if "PYTEST_VERSION" in os.environ:
    gc.set_threshold(50_000)

# A child process inherits these two, and so shares its parent's database and channels.
NAMESPACE = os.environ.setdefault("THENA_TEST_NAMESPACE", f"thena{os.getpid()}")
NAMESPACE += os.environ.get("PYTEST_XDIST_WORKER", "")
SCRATCH = Path(tempfile.gettempdir())

SECRET_KEY = "only for tests"
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "testserver"]
ROOT_URLCONF = "tests.urls"
STATIC_URL = "/static/"
USE_TZ = True
TIME_ZONE = "America/Sao_Paulo"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "thena_django",
    "tests.site",
    "tests.memory.rows.catalogue",
    "tests.demo.apps.UnregisteredClinic",
    "project.simulator",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

if url := os.environ.get("DATABASE_URL"):
    DATABASES = {"default": dj_database_url.parse(url)}
    DATABASES["default"]["TEST"] = {"NAME": f"test_{NAMESPACE}"}
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": ":memory:",
            # A file, because workers reach it from other threads and processes.
            "TEST": {"NAME": str(SCRATCH / f"test_{NAMESPACE}.sqlite3")},
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": 20,
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
            },
        }
    }
if os.environ.get("THENA_TEST_CHILD"):
    DATABASES["default"]["NAME"] = DATABASES["default"]["TEST"]["NAME"]

if url := os.environ.get("REDIS_URL"):
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [url], "prefix": NAMESPACE},
        }
    }

THENA = {
    "PROVIDERS": {
        # It has no script and no socket: a test that wants a model scripts one or serves its own.
        "default": {"BACKEND": "thena_django.testing.ScriptedProvider"},
    },
}

# What the demo's clinic app reads.
CLINIC_DEMO_PATIENTS = CLINIC_USES_STAND_IN = True

# How a test configures a child process: JSON that is laid over the settings above.
for name, value in json.loads(os.environ.get("THENA_TEST_SETTINGS", "{}")).items():
    globals()[name] = THENA | value if name == "THENA" else value
