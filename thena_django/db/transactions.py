"""Transactions that write, and that wait their turn on SQLite."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, NotSupportedError, OperationalError, connection, transaction

from ..engine.replaying import refuse_in_replay
from .django_internals import is_in_atomic_block, is_outermost_block
from .server_prepare import drop_stale_plans

P = ParamSpec("P")
T = TypeVar("T")

BUSY_SECONDS = 30
#: Longer than the app's own transactions keep a row locked.
SHORT_LOCK_SECONDS = 0.1


def writes(function: Callable[P, T]) -> Callable[P, T]:
    """Make `function` atomic. It joins the caller's transaction, if there is one."""

    @wraps(function)
    def atomically(*args: P.args, **kwargs: P.kwargs) -> T:
        refuse_in_replay(f"{getattr(function, '__name__', 'This')}(), which writes,")
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            has_begun = False
            try:
                with transaction.atomic():
                    _begin()
                    has_begun = True
                    return function(*args, **kwargs)
            except OperationalError as error:
                is_busy = _is_sqlite_busy(error) and not has_begun
                if not is_busy or is_in_atomic_block() or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
            except NotSupportedError as error:
                if not drop_stale_plans(error):
                    raise

    return atomically


def in_transaction() -> bool:
    return is_in_atomic_block() or not transaction.get_autocommit()


def savepoint(using: str = DEFAULT_DB_ALIAS) -> AbstractContextManager[object]:
    """Keep a failing statement from breaking the caller's transaction, if there is one."""
    return transaction.atomic(using) if is_in_atomic_block(using) else nullcontext()


def _is_sqlite_busy(error: OperationalError) -> bool:
    return getattr(error.__cause__, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def _begin() -> None:
    if connection.vendor == "sqlite":
        # A transaction that reads and then writes fails at once if another wrote in between,
        # whatever the timeout. One that begins with a write waits.
        _send("DELETE FROM thena_django_worker WHERE 0")
    elif connection.settings_dict["OPTIONS"].get("isolation_level") and is_outermost_block():
        # We lock a row and then read what was last written to it, which a stricter level refuses.
        _send("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")


def _send(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)


def take_advisory_lock(number: int, *, wait: bool) -> bool:
    """Take a lock that belongs to no row, until commit. False means that another has it."""
    if connection.vendor != "postgresql":  # SQLite has one writer anyway.
        return True
    function = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(%s)", [number])
        return wait or bool(cursor.fetchone()[0])


def release_locks_if_frozen(seconds: float) -> None:
    """Have the database end this transaction if its process stops for longer than a lease."""
    if connection.vendor == "postgresql" and is_outermost_block():
        _send(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:.0f}")


@contextmanager
def without_jit() -> Iterator[None]:
    """Keep PostgreSQL from compiling a short query whose cost it overrates, and so doubling it."""
    if connection.vendor != "postgresql":
        yield
        return
    with transaction.atomic():
        _send("SET LOCAL jit = off")
        yield


def give_up_waiting(seconds: float = SHORT_LOCK_SECONDS) -> None:
    """Have this transaction fail rather than wait long for a row. SQLite locks no rows."""
    if connection.vendor == "postgresql":
        _send(f"SET LOCAL lock_timeout = {seconds * 1000:.0f}")
