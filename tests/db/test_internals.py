"""What we assume of Django's undocumented API, and of the PostgreSQL drivers."""

import re
from pathlib import Path

import pytest
from django.db import DatabaseError, NotSupportedError, connection, transaction
from django.db.models import F
from django.utils import timezone

import thena_django
from tests.execution.helpers import agent
from tests.support.needs import need_postgresql
from thena_django import start
from thena_django.db import django_internals as django
from thena_django.db import psycopg_internals as psycopg
from thena_django.models import Conversation, Message, Run

pytestmark = pytest.mark.django_db(transaction=True)

UNDOCUMENTED = {
    "db/django_internals.py": r"\.query\.|get_compiler|\bCollector\b"
    r"|\.(run_on_commit|in_atomic_block|atomic_blocks|errors_occurred|is_usable|ops|execute_wrappers)\b"
    r"|connection\.connection\b|django\.db\.models\.sql",
    "db/psycopg_internals.py": r"import psycopg|from psycopg|\.(diag|pgcode|cursor_factory)\b",
    "runtime/asgiref_internals.py": r"\b(AsyncToSync|SyncToAsync)\b",
}


def send(sql, params=None):
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return cursor.description and cursor.fetchall()


@pytest.fixture
def run():
    agent()
    return Run.objects.get(pk=start("desk", "Oi", session_id="s", data={"n": 1}).run_id)


@pytest.mark.parametrize("home", UNDOCUMENTED)
def test_undocumented_names_are_used_in_one_module_each(home):
    package = Path(thena_django.__file__).parent
    users = [p for p in package.rglob("*.py") if re.search(UNDOCUMENTED[home], p.read_text())]
    assert users == [package / home]


def test_a_compiled_select_reads_what_the_orm_does(run):
    rows = Run.objects.filter(workflow="desk").annotate(n=F("number"))
    rows = rows.values("id", "conversation_id", "data", "created_at", "is_cut", "n")
    compiled = django.compile_select(rows)
    found = send(compiled.sql, compiled.params)
    assert [compiled.read_row(list(row), connection) for row in found] == list(rows)


def test_a_compiled_update_writes_what_the_orm_would(run):
    compiled = django.compile_update(Run.objects.filter(pk=run.pk), {"epoch": F("epoch") + 7})
    send(compiled.sql, compiled.params)
    assert Run.objects.get().epoch == 7


def test_a_cascade_lists_every_row_that_it_deletes(run):
    cascade = django.Cascade(Conversation.objects.all())
    listed = {(model, pk) for model, ids in cascade.ids() for pk in ids}
    message = Message.objects.get()
    assert listed == {(Conversation, run.conversation_id), (Run, run.pk), (Message, message.pk)}
    assert sum(cascade.delete().values()) == 3


def test_the_state_of_a_transaction():
    assert not django.is_in_atomic_block()
    with transaction.atomic():
        transaction.on_commit(dict)
        assert django.is_in_atomic_block() and django.is_outermost_block()
        assert (django.commit_hooks(), django.is_reusable(connection)) == ([dict], False)
        with transaction.atomic():
            assert not django.is_outermost_block()
    assert django.commit_hooks() == []


def test_the_state_of_a_connection():
    connection.close()
    assert django.driver_connection(connection) is None
    send("SELECT 1")
    assert django.is_reusable(connection) and django.answers_ping(connection)
    with pytest.raises(DatabaseError):
        send("SELECT nothing FROM nowhere")
    assert not django.is_reusable(connection)


def test_a_time_in_sqlites_form_equals_one_that_the_orm_stored(run):
    Run.objects.update(due_at=(now := timezone.now()))
    sql = "SELECT count(*) FROM thena_django_run WHERE due_at = %s"
    assert send(sql, [django.as_sqlite_time(now)]) == [(1,)]


def test_postgresqls_code_and_process_id():
    need_postgresql()
    with pytest.raises(DatabaseError) as raised:
        send("SELECT 1 / 0")
    assert (psycopg.sqlstate_of(raised.value), psycopg.sqlstate_of(KeyError())) == ("22012", "")
    announced = psycopg.announced_process_id(django.driver_connection(connection))
    assert send("SELECT pg_backend_pid()") == [(announced,)]


def test_a_prepared_statement_that_a_migration_outdated_is_told():
    need_postgresql()
    send("CREATE TEMPORARY TABLE changing (a int)")
    driver = django.driver_connection(connection)
    assert psycopg.can_prepare(driver) == (connection.Database.__name__ == "psycopg")
    send("PREPARE everything AS SELECT * FROM changing")
    send("EXECUTE everything")
    send("ALTER TABLE changing ADD b int")
    with pytest.raises(NotSupportedError) as raised:
        send("EXECUTE everything")
    assert psycopg.is_stale_plan(raised.value)
    connection.close()
