"""Every use of the PostgreSQL driver behind Django's back, for psycopg 2 and 3.

`tests/db/test_internals.py` fails if one changes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def sqlstate_of(error: BaseException) -> str:
    """PostgreSQL's code for the cause of a Django error, or ""."""
    # Both drivers have `diag`. The shortcuts differ: `sqlstate` in 3, and `pgcode` in 2.
    return getattr(_diagnostics(error), "sqlstate", None) or ""


def is_stale_plan(error: BaseException) -> bool:
    """Whether a migration has changed what a prepared statement returns."""
    return getattr(_diagnostics(error), "source_function", None) == "RevalidateCachedQuery"


def _diagnostics(error: BaseException) -> object:
    return getattr(error.__cause__, "diag", None)


def can_prepare(driver: Any) -> bool:
    """Whether the driver can prepare statements on the server. psycopg 2 cannot."""
    return hasattr(driver, "prepare_threshold")


def announced_process_id(driver: Any) -> int:
    """The id of the server's process, as the handshake gave it."""
    return int(driver.info.backend_pid)


@contextmanager
def preparing(driver: Any) -> Iterator[None]:
    """Have Django's cursors bind on the server, and prepare a statement at its second use."""
    from psycopg import Cursor  # Optional, as a site may have only SQLite.

    before = driver.cursor_factory, driver.prepare_threshold
    driver.cursor_factory, driver.prepare_threshold = Cursor, 1
    try:
        yield
    finally:
        driver.cursor_factory, driver.prepare_threshold = before
