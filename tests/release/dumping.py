"""Makes and loads the dumps. At a release, run `python -m tests.release.dumping VERSION`.

It needs `pg_dump`, and a DATABASE_URL on a PostgreSQL where it may create a database.
"""

import os
import re
import secrets
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

DUMPS = Path(__file__).with_name("dumps")


class Database:
    def __init__(self, url):
        self.url = url

    def dump_of(self, release):
        return DUMPS / f"{release}.{type(self).__name__.lower()}.sql"

    def query(self, sql):
        """The first column of each row."""
        with closing(self.connect()) as connection:
            cursor = connection.execute(sql)
            return [row[0] for row in cursor] if cursor.description else []

    def visit(self, action):
        done = subprocess.run(
            [sys.executable, "-m", "tests.release.visit", action],
            env=os.environ | {"RELEASE_DATABASE_URL": self.url},
            cwd=DUMPS.parents[2],
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


class SQLite(Database):
    @classmethod
    @contextmanager
    def empty(cls):
        with tempfile.TemporaryDirectory() as folder:
            yield cls(f"sqlite:///{folder}/db.sqlite3")

    def connect(self):
        return sqlite3.connect(self.url.removeprefix("sqlite:///"), isolation_level=None)

    def tables(self):
        return self.query("SELECT name FROM sqlite_master WHERE type = 'table'")

    def load(self, script):
        with closing(self.connect()) as connection:
            connection.executescript(script)

    def dump(self):
        with closing(self.connect()) as connection:
            return "\n".join(connection.iterdump()) + "\n"


class PostgreSQL(Database):
    @classmethod
    @contextmanager
    def empty(cls):
        server, name = cls(os.environ["DATABASE_URL"]), f"test_release_{secrets.token_hex(4)}"
        server.query(f"CREATE DATABASE {name}")
        try:
            yield cls(urlsplit(server.url)._replace(path=name).geturl())
        finally:
            server.query(f"DROP DATABASE {name} WITH (FORCE)")

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)

    def tables(self):
        return self.query("SELECT tablename FROM pg_tables")

    def load(self, script):
        self.query(script)

    def dump(self):
        command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", self.url]
        script = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        # Without comments, and without commands that only psql knows.
        return re.sub(r"^(--.*|\\(un)?restrict .*|)\n", "", script, flags=re.MULTILINE)


if __name__ == "__main__":
    for kind in (SQLite, PostgreSQL):
        with kind.empty() as database:
            database.visit("fill")
            # Leave out this machine's name and paths.
            database.query("UPDATE thena_django_run SET worker = 'gone' WHERE worker != ''")
            database.query("UPDATE thena_django_run SET traceback = error")
            database.dump_of(sys.argv[1]).write_text(database.dump())
