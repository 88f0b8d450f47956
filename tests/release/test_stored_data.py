"""A database from each release, with runs in every status, is migrated and put back to work."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from thena_django.models import Status

DUMPS = Path(__file__).with_name("dumps")


def visit(action, database):
    command = [sys.executable, "-m", "tests.release.visit", action, str(database)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=DUMPS.parents[2])
    assert done.returncode == 0, done.stderr
    return done.stdout


def row_counts(connection):
    names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'thena%'"
    tables = [name for (name,) in connection.execute(names)]
    return {t: connection.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables}


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_releases_database_opens_whole_and_its_runs_go_on(release, tmp_path):
    with closing(sqlite3.connect(database := tmp_path / "db.sqlite3")) as connection:
        connection.executescript((DUMPS / f"{release}.sql").read_text())
        statuses = {each for (each,) in connection.execute("SELECT status FROM thena_django_run")}
        assert statuses == set(Status.values)
        before = row_counts(connection)
        visit("migrate", database)
        assert before.items() <= row_counts(connection).items()
    report = ["Round 1", ["Round 1"]]
    assert json.loads(visit("go-on", database)) == {
        "runs": {
            "queued": ["completed", "Oi after Booked. True"],
            "scheduled": ["completed", "Oi"],
            "running": ["completed", ["The outcome of this call is unknown", *report, []]],
            "waiting": ["completed", ["Refunded 5 to +551100", *report, ["A note"]]],
            "completed": ["completed", "Plan(day=datetime.date(2027, 1, 4))"],
            "stopped": ["stopped", "Booked for +551100"],
            "aborted": ["aborted", "Wrong patient"],
            "failed": ["completed", "Booked for +551100"],
            "clinic": ["completed", "Not yet answered after Hello, Ana. False"],
        },
        "tools": ["refund"],
        "sent": ["Not yet answered after Hello, Ana. False"],
    }
