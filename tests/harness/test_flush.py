import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.apps import apps
from django.contrib.auth.models import Group, Permission
from django.db import connection, transaction
from django.test import TransactionTestCase

from tests.support.waiting import eventually
from thena_django import run
from thena_django.models import SavedReply
from thena_django.testing import scripted

pytestmark = pytest.mark.django_db(transaction=True)


def flush():
    TransactionTestCase()._fixture_teardown()


def tables_with_rows():
    models = apps.get_models(include_auto_created=True)
    return {model._meta.label for model in models if model._base_manager.exists()}


def test_only_what_migrate_made_is_left(admin_user):
    admin_user.user_permissions.add(Permission.objects.first())
    with scripted("Hello"):
        run("api.chat", "Hi", session_id="s", user=admin_user)
    flush()
    assert tables_with_rows() == {"auth.Permission", "contenttypes.ContentType"}


def test_a_changed_permission_is_put_back():
    Permission.objects.filter(codename="view_run").update(codename="peek")
    flush()
    assert Permission.objects.filter(codename__in=["view_run", "peek"]).get().codename == "view_run"


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock.")
def test_a_write_in_flight_may_go_on_to_an_earlier_table():
    has_begun, was_refused = threading.Event(), threading.Event()

    def is_in_the_way():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_backend_pid() = ANY(pg_blocking_pids(%s))", [flusher])
            return cursor.fetchone()[0] or was_refused.is_set()

    def write():
        try:
            with transaction.atomic():
                SavedReply.objects.create()
                has_begun.set()
                eventually(is_in_the_way)
                Group.objects.create(name="Desk")
        finally:
            connection.close()

    def note_refusal(execute, sql, *rest):
        try:
            return execute(sql, *rest)
        finally:
            if sql.startswith("LOCK"):
                was_refused.set()

    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        (flusher,) = cursor.fetchone()
    with ThreadPoolExecutor() as pool, connection.execute_wrapper(note_refusal):
        writing = pool.submit(write)
        assert has_begun.wait(10)
        flush()
        writing.result()
    assert tables_with_rows() == {"auth.Permission", "contenttypes.ContentType"}
