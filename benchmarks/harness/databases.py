"""A database for each contender, and what the harness reads from it."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg

_CONNECTIONS = """
    SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND application_name <> 'harness'
"""
_COLUMNS = """
    SELECT relid::regclass::text, quote_ident(attname), atttypid = 'bytea'::regtype
    FROM pg_stat_user_tables JOIN pg_attribute ON attrelid = relid
    WHERE attnum > 0 AND NOT attisdropped
"""


@dataclass(frozen=True)
class Database:
    url: str

    def query(self, sql: str) -> list[Any]:
        with closing(self._connect()) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def number(self, sql: str) -> int:
        return int(self.query(sql)[0][0] or 0)

    def connections(self) -> int:
        return self.number(_CONNECTIONS)

    @contextmanager
    def watching_connections(self) -> Iterator[list[int]]:
        """Count them ten times a second."""
        counts: list[int] = []
        is_over = threading.Event()

        def watch() -> None:
            with closing(self._connect()) as connection:
                while not is_over.wait(0.1):
                    counts.append(connection.execute(_CONNECTIONS).fetchone()[0])

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield counts
        finally:
            is_over.set()
            watcher.join()

    def uncompressed_bytes(self) -> int:
        """Every value in every table. The model repeats itself, so disk sizes would flatter."""
        lengths: dict[str, list[str]] = {}
        for table, column, is_binary in self.query(_COLUMNS):
            value = column if is_binary else f"{column}::text"
            lengths.setdefault(table, []).append(f"coalesce(octet_length({value}), 0)")
        return sum(
            self.number(f"SELECT sum({' + '.join(terms)}) FROM {table}")
            for table, terms in lengths.items()
        )

    def _connect(self) -> Any:
        if self.url.startswith("sqlite:///"):
            return sqlite3.connect(self.url.removeprefix("sqlite:///"))
        return psycopg.connect(self.url, autocommit=True, application_name="harness")
