import os

import dj_database_url

SECRET_KEY = "only for the chaos run"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "thena_django", "chaos"]
DATABASES = {"default": dj_database_url.parse(os.environ["CHAOS_DATABASE_URL"])}
CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [os.environ["CHAOS_REDIS_URL"]]},
    }
}
MODEL = {"model": "chaos", "base_url": os.environ["CHAOS_MODEL_URL"]}
THENA = {
    "PROVIDERS": {
        "default": {"OPTIONS": MODEL | {"retry_delay": 0.05}},
        "slow": {"OPTIONS": MODEL | {"base_url": os.environ["CHAOS_SLOW_MODEL_URL"]}},
        "limited": {"OPTIONS": MODEL | {"base_url": os.environ["CHAOS_LIMITED_MODEL_URL"]}},
    },
    "OUTAGE_WAIT_SECONDS": 900,
    "LEASE_SECONDS": 4,
    "MAX_CONCURRENT_RUNS": 30,
}
