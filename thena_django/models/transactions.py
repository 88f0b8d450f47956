"""Transactions that write, and that wait their turn on SQLite."""

import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from django.db import NotSupportedError, OperationalError, connection, transaction

from .statements import drop_stale_plans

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
                    _take_sqlite_lock()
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


def _take_sqlite_lock() -> None:
    # A transaction that reads and then writes fails at once if another wrote in between,
    # whatever the timeout. One that begins with a write waits.
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("DELETE FROM thena_django_worker WHERE 0")


def release_locks_if_frozen(seconds: float) -> None:
    """Have the database end this transaction if its process stops for longer than a lease."""
    if connection.vendor == "postgresql" and len(connection.atomic_blocks) == 1:
        with connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:.0f}")


def give_up_waiting_after(seconds: float) -> None:
    """Have this transaction fail rather than wait longer for a row. SQLite locks no rows."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL lock_timeout = {seconds * 1000:.0f}")
