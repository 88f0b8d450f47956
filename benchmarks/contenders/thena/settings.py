from typing import Any

import dj_database_url

from ...harness.workload import API_KEY, MODEL
from ..setup import SETUP

SECRET_KEY = "only for the benchmarks"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "thena_django", __package__]
ROOT_URLCONF = f"{__package__}.urls"
ALLOWED_HOSTS = ["127.0.0.1"]

DATABASES = {"default": dj_database_url.parse(SETUP.database_url)}
if SETUP.database_url.startswith("sqlite"):
    # As in the demo site.
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    }

if SETUP.redis_url:
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [SETUP.redis_url], "prefix": SETUP.prefix},
        }
    }

_MODEL = {"model": MODEL, "base_url": SETUP.model_url, "api_key": API_KEY, "stream": SETUP.stream}
THENA: dict[str, Any] = {"PROVIDERS": {"default": {"OPTIONS": _MODEL}}}
THENA["EMBEDDED_WORKER"] = SETUP.executes
if SETUP.capacity:
    THENA["MAX_CONCURRENT_RUNS"] = SETUP.capacity
