import pytest
from django.core import checks
from django.db import connections

from thena_django import (
    register,
)

from .helpers import agent, found


@pytest.fixture
def sqlite(monkeypatch):
    def use(name="db.sqlite3", **options):
        monkeypatch.setattr(connections["default"], "vendor", "sqlite")
        monkeypatch.setattr(
            connections["default"], "settings_dict", {"NAME": name, "OPTIONS": options}
        )

    return use


def test_a_new_site_with_no_workflows_and_no_setting_passes(settings, sqlite):
    settings.THENA = {}  # Deleting alone sends no signal.
    del settings.THENA
    sqlite()
    assert checks.run_checks(databases=[]) == []


def test_sqlite_should_be_in_wal_mode_with_immediate_transactions(sqlite):
    register("desk")(agent())
    sqlite()
    assert found() == [
        "W030 SQLite is not set to WAL mode, so every reader holds up the runs that are writing. "
        "| Add 'init_command': 'PRAGMA journal_mode=WAL' to DATABASES['default']['OPTIONS'].",
        "W031 SQLite's transactions are deferred, so a tool that reads and then writes can fail "
        "at once with 'database is locked'. "
        "| Add 'transaction_mode': 'IMMEDIATE' to DATABASES['default']['OPTIONS'].",
    ]
    sqlite(
        init_command="pragma foreign_keys=1; pragma journal_mode = 'wal'",
        transaction_mode="immediate",
    )
    assert found() == []
    sqlite("file:memorydb_default?mode=memory&cache=shared")
    assert found() == []


@pytest.mark.parametrize(
    ("vendor", "problem"),
    [
        (
            "mysql",
            "MySQL and MariaDB are not supported. They have no partial unique constraints, which "
            "keep a conversation to one run at a time, and they compare session ids without "
            "regard to case, which would mix two people's chats.",
        ),
        (
            "oracle",
            "Oracle is not supported. It has no partial unique constraints, which keep a "
            "conversation to one run at a time.",
        ),
    ],
    ids=["mysql", "oracle"],
)
def test_an_unsupported_database_is_refused_with_the_reason(monkeypatch, vendor, problem):
    monkeypatch.setattr(connections["default"], "vendor", vendor)
    assert found() == [f"E030 {problem} | Use PostgreSQL, or SQLite for a small site."]


@pytest.mark.parametrize(
    "methods",
    [
        {"db_for_read": lambda self, model: "replica" if model.__name__ == "Run" else None},
        {"db_for_write": lambda self, model: "other" if model.__name__ == "Run" else None},
        {"allow_migrate": lambda self, db, app, model_name, **hints: model_name != "run"},
    ],
)
def test_a_router_may_not_move_our_models(settings, methods):
    settings.DATABASE_ROUTERS = [type("Router", (), methods)()]
    assert found() == [
        "E031 A database router takes Run away from the 'default' database, where runs are "
        "claimed and locked. "
        "| Have the router choose 'default' for the app thena_django, for reads too."
    ]


URL = "redis://127.0.0.1:1"


@pytest.mark.parametrize(
    ("hosts", "is_sound"),
    [
        (None, False),
        ([URL], False),
        ([("127.0.0.1", 1)], False),
        ([{"address": URL, "socket_timeout": 5}], False),
        ([{"address": URL, "socket_timeout": 30}, URL], False),
        ([{"address": URL, "socket_timeout": 30}], True),
        ([{"address": URL, "socket_timeout": None}], True),
        ([f"{URL}?socket_timeout=30"], True),
    ],
)
def test_the_redis_layer_needs_a_socket_timeout(settings, hosts, is_sound):
    layer = {"BACKEND": "channels_redis.core.RedisChannelLayer", "CONFIG": {"hosts": hosts}}
    settings.CHANNEL_LAYERS = {"default": layer}
    warning = (
        "W032 RedisChannelLayer has no socket_timeout above 5 seconds, so with redis-py 8 it fails "
        "whenever it has been idle for that long. | Use "
        "'channels_redis.pubsub.RedisPubSubChannelLayer', or write each host as "
        "{'address': URL, 'socket_timeout': 30}."
    )
    assert found() == ([] if is_sound else [warning])
