"""A database from each release, with runs in every status, is migrated and put back to work."""

import json

import pytest

from tests.support.needs import need_postgresql
from thena_django.models import Status

from .dumping import PostgreSQL, SQLite


def row_counts(database):
    tables = [name for name in database.tables() if name.startswith("thena_django_")]
    return {table: database.query(f"SELECT count(*) FROM {table}") for table in tables}


def sums(database, table, column):
    rows = f"thena_django_{table} GROUP BY tenant, workflow HAVING sum(tokens) > 0"
    return database.query(f"SELECT sum({column}) FROM {rows} ORDER BY tenant, workflow")


def spending(database, table):
    calls = "chat_calls" if table == "run" else "calls"
    return [sums(database, table, column) for column in (calls, "tokens", "cost_usd")]


@pytest.fixture(params=[SQLite, PostgreSQL])
def database(request):
    if request.param is PostgreSQL:
        need_postgresql()
    with request.param.empty() as database:
        yield database


NEWER_RUNS = {
    "shopping": ["completed", "tea rice"],
    "onboarding": ["completed", {"file": 17}],
    "reminder": ["completed", "See you tomorrow."],
}
NEWER = {"cart": "tea rice", "prompt": "Sell tea.", "replayed": [["done", [], True]]}


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_releases_database_opens_whole_and_its_runs_go_on(release, database):
    database.load(database.dump_of(release).read_text())
    assert set(database.query("SELECT status FROM thena_django_run")) == set(Status.values)
    before = row_counts(database)
    spent = spending(database, "run" if release == "0.1.0" else "ledgerentry")
    database.visit("migrate")
    assert before
    assert before.items() <= row_counts(database).items()
    assert spending(database, "ledgerentry") == spent
    assert sum(sums(database, "ledgerentry", "tokens")) > 0
    assert set(database.query("SELECT model FROM thena_django_ledgerentry")) == {"scripted"}
    report = ["Round 1", ["Round 1"]]
    newer, newer_runs = ({}, {}) if release == "0.1.0" else (NEWER, NEWER_RUNS)
    assert json.loads(database.visit("go-on")) == {
        **newer,
        "runs": {
            **newer_runs,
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
