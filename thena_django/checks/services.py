"""Checks of the database and the channel layer. None of them opens a connection."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage
from django.db import DEFAULT_DB_ALIAS, connections, router

from ..engine.definition.registry import registry
from .messages import report

_REFUSED = {
    "mysql": (
        "MySQL and MariaDB are not supported. They have no partial unique constraints, which keep "
        "a conversation to one run at a time, and they compare session ids without regard to "
        "case, which would mix two people's chats."
    ),
    "oracle": (
        "Oracle is not supported. It has no partial unique constraints, which keep a conversation "
        "to one run at a time."
    ),
}
#: How long RedisChannelLayer blocks on a read.
_BLOCKING_SECONDS = 5


def check_database(**kwargs: object) -> list[CheckMessage]:
    connection, found = connections[DEFAULT_DB_ALIAS], list(_check_routers())
    if problem := _REFUSED.get(connection.vendor):
        found.append(report("E030", problem, "Use PostgreSQL, or SQLite for a small site."))
    # With no workflow nothing writes from several threads, so a new project is left in peace.
    if connection.vendor == "sqlite" and registry:
        found += _check_sqlite(connection.settings_dict)
    return found


def _check_routers() -> Iterator[CheckMessage]:
    if elsewhere := sorted(
        model.__name__
        for model in apps.get_app_config("thena_django").get_models()
        if {router.db_for_read(model), router.db_for_write(model)} != {DEFAULT_DB_ALIAS}
        or not router.allow_migrate_model(DEFAULT_DB_ALIAS, model)
    ):
        yield report(
            "E031",
            f"A database router takes {', '.join(elsewhere)} away from the 'default' database, "
            "where runs are claimed and locked.",
            "Have the router choose 'default' for the app thena_django, for reads too.",
        )


def _check_sqlite(database: dict[str, Any]) -> Iterator[CheckMessage]:
    name, options = str(database["NAME"]), database["OPTIONS"]
    if name == ":memory:" or "mode=memory" in name:
        return
    if not re.search(r"journal_mode\W+wal\b", options.get("init_command", ""), re.IGNORECASE):
        yield report(
            "W030",
            "SQLite is not set to WAL mode, so every reader holds up the runs that are writing.",
            "Add 'init_command': 'PRAGMA journal_mode=WAL' to DATABASES['default']['OPTIONS'].",
        )
    if str(options.get("transaction_mode")).upper() not in ("IMMEDIATE", "EXCLUSIVE"):
        yield report(
            "W031",
            "SQLite's transactions are deferred, so a tool that reads and then writes can fail "
            "at once with 'database is locked'.",
            "Add 'transaction_mode': 'IMMEDIATE' to DATABASES['default']['OPTIONS'].",
        )


def check_channel_layer(**kwargs: object) -> list[CheckMessage]:
    layer = getattr(settings, "CHANNEL_LAYERS", {}).get("default", {})
    if layer.get("BACKEND") != "channels_redis.core.RedisChannelLayer":
        return []
    if all(map(_outlasts_a_read, layer.get("CONFIG", {}).get("hosts") or [""])):
        return []
    return [
        report(
            "W032",
            f"RedisChannelLayer has no socket_timeout above {_BLOCKING_SECONDS} seconds, so with "
            "redis-py 8 it fails whenever it has been idle for that long.",
            "Use 'channels_redis.pubsub.RedisPubSubChannelLayer', or write each host as "
            "{'address': URL, 'socket_timeout': 30}.",
        )
    ]


def _outlasts_a_read(host: object) -> bool:
    options: dict[str, Any] = host if isinstance(host, dict) else {"address": host}
    try:
        options = options | dict(parse_qsl(urlsplit(str(options.get("address", ""))).query))
        timeout = options.get("socket_timeout", 0)
        return timeout is None or float(timeout) > _BLOCKING_SECONDS
    except (TypeError, ValueError):
        return False
