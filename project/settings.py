"""The demo site's settings, from the environment. docs/tutorial/demo.md lists the variables."""

import os
from pathlib import Path
from typing import Any

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from .clinic.chats import CHATS
from .secret_key import stored_secret_key

BASE_DIR = Path(__file__).resolve().parent.parent

# Naming a host turns production on, so the site cannot be public with DEBUG or demo patients.
ALLOWED_HOSTS = os.environ.get("ALLOWED_HOSTS", "").replace(",", " ").split()
IS_PRODUCTION = bool(ALLOWED_HOSTS)
DEBUG = not IS_PRODUCTION
#: Whether a visitor with no patient record is given a made-up one.
CLINIC_DEMO_PATIENTS = not IS_PRODUCTION
SECRET_KEY = os.environ.get("SECRET_KEY") or stored_secret_key(BASE_DIR / ".secret_key")

INSTALLED_APPS = [
    "daphne",
    "servestatic",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "thena_django",
    "project.clinic",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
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
ROOT_URLCONF = "project.urls"
ASGI_APPLICATION = "project.asgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = os.environ.get("TIME_ZONE") or "America/Sao_Paulo"
STATIC_URL = "static/"
STATIC_ROOT = Path(os.environ.get("STATIC_ROOT") or BASE_DIR / "staticfiles")

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "clinic:reception"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

DATABASES = {
    "default": dj_database_url.parse(url)
    if (url := os.environ.get("DATABASE_URL"))
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": str(BASE_DIR / "db.sqlite3")}
}
if DATABASES["default"]["ENGINE"] == "django.db.backends.sqlite3":
    # Runs write while pages read. Without these, one of them finds the database locked.
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    }

if url := os.environ.get("REDIS_URL"):
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [url]},
        }
    }

MODEL_API = os.environ.get("MODEL_API") or "auto"
CLINIC_USES_STAND_IN = MODEL_API != "anthropic" and not (
    os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")
)
STAND_IN = {
    "BACKEND": "project.clinic.stand_in.StandInModel",
    "OPTIONS": {"seconds_per_word": float(os.environ.get("STAND_IN_SECONDS_PER_WORD") or 0.12)},
}
OPENAI = {
    "BACKEND": "thena_django.providers.OpenAIProvider",
    "OPTIONS": {
        "model": os.environ.get("OPENAI_MODEL") or "gpt-6-luna",
        "base_url": os.environ.get("OPENAI_BASE_URL") or None,
        "api_key": os.environ.get("OPENAI_API_KEY") or None,
        "api": MODEL_API,
    },
}
ANTHROPIC = {
    "BACKEND": "thena_django.providers.AnthropicProvider",
    "OPTIONS": {
        "model": os.environ.get("ANTHROPIC_MODEL") or "claude-haiku-5-5",
        "base_url": os.environ.get("ANTHROPIC_BASE_URL") or None,
        "api_key": os.environ.get("ANTHROPIC_API_KEY") or None,
    },
}
REAL_MODEL = ANTHROPIC if MODEL_API == "anthropic" else OPENAI
THENA: dict[str, Any] = {
    "PROVIDERS": {"default": STAND_IN if CLINIC_USES_STAND_IN else REAL_MODEL},
    "PRICES": {"stand-in": {"input": 0, "output": 0}},
    # In production, Daphne is behind the one proxy that ends TLS.
    "CHATS": {name: chat | {"TRUSTED_PROXIES": int(IS_PRODUCTION)} for name, chat in CHATS.items()},
    "INBOXES": {},
    "OUTAGE_WAIT_SECONDS": 900,
}

WHATSAPP = {
    option: value
    for option in (
        "app_secret",
        "verify_token",
        "access_token",
        "phone_number_id",
        "template_language",
        "base_url",
    )
    if (value := os.environ.get(f"WHATSAPP_{option.upper()}"))
}
# Any credential will do, so that the system check names those that are missing.
if WHATSAPP.keys() - {"template_language", "base_url"}:
    if "phone_number_id" not in WHATSAPP:
        raise ImproperlyConfigured("Set WHATSAPP_PHONE_NUMBER_ID: reminders are sent from it.")
    THENA["INBOXES"]["clinic"] = {
        "BACKEND": "thena_django.messaging.MetaCloud",
        "WORKFLOW": "clinic",
        "OPTIONS": WHATSAPP,
        "SEND_INTERIM_TEXT": True,
    }
if not IS_PRODUCTION:
    # An inbox of its own, so that its conversations never mix with those of real patients.
    INSTALLED_APPS += ["project.simulator"]
    THENA["INBOXES"]["simulator"] = {
        "BACKEND": "project.simulator.service.SimulatedCloud",
        "WORKFLOW": "clinic",
        "DEBOUNCE_SECONDS": 1,
        "SEND_INTERIM_TEXT": True,
        "TEMPLATES": [
            {"NAME": "follow_up", "LANGUAGE": "en_US", "TEXT": "Hello, {{1}}. Please reply here."},
            {
                "NAME": "results",
                "LANGUAGE": "en_US",
                "TEXT": "{{1}}, here are your results.",
                "HEADER_FILE": "document",
            },
        ],
    }

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "()": "logging.Formatter",
            "fmt": "{asctime} {levelname} {name} [{run_id}] {message}",
            "style": "{",
            "defaults": {"run_id": "-"},
        }
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        # Without a handler of its own, or each line would be written twice under DEBUG.
        "django": {"level": "INFO"},
        "daphne": {"level": "INFO"},
        "thena_django": {"level": (os.environ.get("LOG_LEVEL") or "INFO").upper()},
    },
}

if IS_PRODUCTION:
    STORAGES = {
        "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
        "staticfiles": {"BACKEND": "servestatic.storage.CompressedManifestStaticFilesStorage"},
    }
    CSRF_TRUSTED_ORIGINS = [
        f"https://{'*' if host.startswith('.') else ''}{host}" for host in ALLOWED_HOSTS
    ]
    # The proxy that ends TLS must set this header on every request, over any that it was sent.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    SECURE_HSTS_SECONDS = 3600
