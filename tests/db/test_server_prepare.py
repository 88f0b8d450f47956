"""Statements are prepared on the app's own connections, and never behind a pooler."""

import asyncio
import os
import subprocess

import pytest
from django.db import connection, transaction

from tests.execution.helpers import workflow
from tests.support.needs import need_postgresql, need_program
from tests.support.processes import free_port, is_listening, worker_process
from tests.support.waiting import PATIENCE, eventually
from thena_django import astart, start
from thena_django.db import server_prepare
from thena_django.runtime.bridge import call_on
from thena_django.runtime.connections import distrust_connections
from thena_django.runtime.pools import client_pool

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _on_new_connections():
    need_postgresql()
    workflow(lambda ctx: "Done")
    distrust_connections()


def ask(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.description and cursor.fetchone()[0]


def prepared_by_starting():
    for _ in range(3):
        start("desk", "Oi", session_id="s1")
    return ask("SELECT count(*) FROM pg_prepared_statements")


def test_only_the_apps_own_connections_get_prepared_statements():
    assert prepared_by_starting() == 0
    assert asyncio.run(call_on(client_pool, prepared_by_starting)) > 0


def test_a_site_may_forbid_them(monkeypatch):
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "prepare_threshold", None)
    assert asyncio.run(call_on(client_pool, prepared_by_starting)) == 0


def test_a_migration_under_a_running_worker_fails_no_run(worker):
    async def converse():
        for _ in range(12):
            handle = await astart("desk", "Oi", session_id="s1")
            assert (await handle.aresult(PATIENCE)).output == "Done"

    def widen(length):
        ask(f"ALTER TABLE thena_django_run ALTER workflow TYPE varchar({length})")
        ask(f"ALTER TABLE thena_django_conversation ALTER inbox TYPE varchar({length})")

    asyncio.run(converse())
    widen(200)
    try:
        asyncio.run(converse())
    finally:
        widen(100)


@pytest.fixture
def pooler(tmp_path):
    """PgBouncer, which forgets a session after each transaction. Yields its port."""
    program, port = need_program("pgbouncer", "/usr/sbin/pgbouncer"), free_port()
    given = connection.settings_dict
    server = {name.lower(): given[name] for name in ("HOST", "PORT", "USER", "PASSWORD")}
    (configuration := tmp_path / "pgbouncer.ini").write_text(f"""
        [databases]
        * = {" ".join(f"{name}={value}" for name, value in server.items() if value)}
        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = {port}
        unix_socket_dir =
        auth_type = any
        pool_mode = transaction
        server_reset_query_always = 1
        {"user = nobody" if os.geteuid() == 0 else ""}
    """)
    with subprocess.Popen([program, "--quiet", configuration]) as process:
        try:
            eventually(lambda: is_listening(port))
            yield port
        finally:
            process.kill()


def test_a_worker_works_behind_a_pooler(pooler, model_server):
    model_server.respond = lambda request: "Hello"
    given = connection.settings_dict
    url = f"postgres://{given['USER']}@127.0.0.1:{pooler}/postgres"
    thena = {"PROVIDERS": {"default": model_server.provider_settings()}}
    with worker_process(env={"DATABASE_URL": url}, THENA=thena) as child:
        handles = [start("api.private", "Oi", session_id=f"s{n % 3}") for n in range(12)]
        assert {handle.result(PATIENCE).reply for handle in handles} == {"Hello"}
        assert "tried again" not in child.output


def test_a_plan_made_for_a_small_table_does_not_outlive_its_growth(monkeypatch):
    scans = "SELECT pg_stat_get_xact_numscans('growing'::regclass)"

    @transaction.atomic
    def scans_once_grown():
        ask("CREATE TEMPORARY TABLE growing (id int PRIMARY KEY) ON COMMIT DROP")
        ask("INSERT INTO growing VALUES (0); ANALYZE growing")
        for _ in range(10):
            server_prepare.execute("SELECT id FROM growing WHERE id = %s", [0])
        ask("INSERT INTO growing SELECT generate_series(1, 10000)")
        monkeypatch.setattr(server_prepare, "PLAN_SECONDS", 0)
        before = ask(scans)
        server_prepare.execute("SELECT id FROM growing WHERE id = %s", [0])
        return ask(scans) - before

    assert asyncio.run(call_on(client_pool, scans_once_grown)) == 0
