"""Transactions that write, and that wait their turn on SQLite."""

import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from django.db import NotSupportedError, OperationalError, connection, transaction

from .server_prepare import drop_stale_plans

P = ParamSpec("P")
T = TypeVar("T")

BUSY_SECONDS = 30


def writes(function: Callable[P, T]) -> Callable[P, T]:
    """Make `function` atomic. It joins the caller's transaction, if there is one."""

    @wraps(function)
    def atomically(*args: P.args, **kwargs: P.kwargs) -> T:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            has_begun = False
            try:
                with transaction.atomic():
                    _begin()
                    has_begun = True
                    return function(*args, **kwargs)
            except OperationalError as error:
                is_busy = "database is locked" in str(error) and not has_begun
                if not is_busy or connection.in_atomic_block or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
            except NotSupportedError as error:
                if not drop_stale_plans(error):
                    raise

    return atomically


def _begin() -> None:
    if connection.vendor == "sqlite":
        # A transaction that reads and then writes fails at once if another wrote in between,
        # whatever the timeout. One that begins with a write waits.
        _send("DELETE FROM thena_django_worker WHERE 0")
    elif connection.settings_dict["OPTIONS"].get("isolation_level") and _is_our_own():
        # We lock a row and then read what its last holder wrote, which a stricter level refuses.
        _send("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")


def _is_our_own() -> bool:
    return len(connection.atomic_blocks) == 1 and connection.commit_on_exit


def _send(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)


def release_locks_if_frozen(seconds: float) -> None:
    """Have the database end this transaction if its process stops for longer than a lease."""
    if connection.vendor == "postgresql" and _is_our_own():
        _send(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:.0f}")


def give_up_waiting_after(seconds: float) -> None:
    """Have this transaction fail rather than wait longer for a row. SQLite locks no rows."""
    if connection.vendor == "postgresql":
        _send(f"SET LOCAL lock_timeout = {seconds * 1000:.0f}")
