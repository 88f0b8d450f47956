"""PostgresSearch's own workings: its set-up, its queue, and what it leaves in the database."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError
from django.db import connection, connections, transaction
from django.db.models.signals import post_migrate

from tests.memory.helpers import found
from tests.support.needs import need_pgvector, need_postgresql
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django.engine.replaying import replaying
from thena_django.memory import MemoryScope, add_entry, delete_entry, edit_entry, search
from thena_django.memory.index.checks import check_search, check_search_index
from thena_django.memory.index.postgres import queue, schema
from thena_django.models import MemoryEntry

FAQ = MemoryScope(dataset="faq")
POSTGRES = {"BACKEND": "thena_django.memory.PostgresSearch"}


def ids_in(table):
    return {id for (id,) in schema.execute(f"SELECT entry_id FROM {table}")}


def after_migrate():
    config = apps.get_app_config("thena_django")
    post_migrate.send(config, app_config=config, verbosity=0, using="default")


def warnings():
    return [each.id.removeprefix("thena_django.") for each in check_search_index(["default"])]


@pytest.fixture
def postgres(db, configure):
    need_postgresql()
    configure(SEARCH=POSTGRES)
    yield
    schema.drop()


def test_a_site_that_does_not_choose_it_gets_nothing(db, manage, configure):
    after_migrate()
    assert not [name for name in connection.introspection.table_names() if "_search_" in name]
    with pytest.raises(CommandError, match="PostgresSearch"):
        manage("thena_search_index")
    configure(SEARCH=POSTGRES | {"OPTIONS": {"exact_limit": -1}})
    (error,) = check_search()
    cause = "not SQLite" if connection.vendor == "sqlite" else "exact_limit must be 0 or more"
    assert (error.id, cause in error.msg) == ("thena_django.E110", True)


def test_from_set_up_to_removal(postgres, embedder, configure, manage, tmp_path):
    need_pgvector()
    add_entry(FAQ, "Free parking")
    configure(EMBEDDER=None)
    assert warnings() == ["W110"]
    with pytest.raises(ImproperlyConfigured, match="py migrate"), transaction.atomic():
        search(FAQ, "parking")
    after_migrate()
    assert (warnings(), schema.exists(schema.VECTORS)) == ([], False)
    assert manage("thena_search_index") == "Entries indexed: 1.\n"
    assert found("parking", dataset="faq") == ["Free parking"]

    configure(EMBEDDER=embedder.settings(), SEARCH=POSTGRES | {"OPTIONS": {"exact_limit": 0}})
    after_migrate()
    (tmp_path / "pets.md").write_text("A dog is welcome.")
    manage("thena_ingest", "faq", tmp_path)
    assert (ids_in(schema.QUEUE), warnings()) == (set(), ["W111"])
    MemoryEntry.objects.create(dataset="faq", text="Odd", vector=b"left", embedded_with="x")
    assert manage("thena_search_index", "--rebuild").startswith("Entries indexed: 3.\nBuilding")
    assert (warnings(), found("car", dataset="faq")) == ([], ["Free parking"])
    assert schema.execute("SHOW enable_seqscan") == [("on",)]

    with pytest.raises(CommandError, match="Change THENA"):
        manage("thena_search_index", "--drop")
    configure(SEARCH={})
    manage("thena_search_index", "--drop")
    add_entry(FAQ, "Paid parking")
    assert (len(found("parking", dataset="faq")), schema.exists(schema.WORDS)) == (2, False)


def test_a_role_that_may_not_create_the_extension_is_told(postgres, embedder, manage):
    with transaction.atomic():
        schema.execute("DROP EXTENSION IF EXISTS vector; SET LOCAL ROLE pg_monitor")
        with pytest.raises(CommandError, match=r"needs pgvector.*CREATE EXTENSION vector"):
            manage("thena_search_index")
        transaction.set_rollback(True)


def test_queued_and_indexed_entries_rank_as_in_process(postgres, embedder, configure, manage):
    need_pgvector()
    after_migrate()
    chance, words = random.Random(1), ["car", "dog", "price", *(f"w{n}" for n in range(30))]

    def text(length):
        return " ".join(chance.choices(words, k=length))

    def scores():
        hits = [hit for query in queries for hit in sorted(search(FAQ, query, 99), key=str)]
        return [n for hit in hits for n in (hit.id, hit.score, hit.keyword_score or 0)]

    MemoryEntry.objects.bulk_create(
        MemoryEntry(dataset="faq", text=f"{text(n % 9)} n{n}") for n in range(30)
    )
    manage("thena_reembed")
    queries = [text(3) for _ in range(6)]
    all_queued = scores()
    manage("thena_search_index")
    assert scores() == pytest.approx(all_queued, abs=0.002)
    edit_entry(FAQ, FAQ.entries().first().pk, text=queries[0])
    add_entry(FAQ, queries[1])
    mixed = scores()
    configure(SEARCH={})
    assert mixed == pytest.approx(scores(), abs=0.002)


def test_the_index_keeps_nothing_of_facts_or_of_what_is_deleted(postgres, embedder, manage):
    need_pgvector()
    after_migrate()
    add_entry(MemoryScope(session_id="ana"), "Has a dog")
    kept, deleted, edited, raw = (add_entry(FAQ, f"dog {n}").pk for n in range(4))
    manage("thena_search_index")
    delete_entry(FAQ, deleted)
    edit_entry(FAQ, edited, text="cat")
    edit_entry(FAQ, kept, source="Front desk")
    schema.execute(f"UPDATE {schema.ENTRIES} SET tenant = 'other' WHERE id = %s", [raw])
    assert ids_in(schema.WORDS) == ids_in(schema.VECTORS) == {kept}
    assert ids_in(schema.QUEUE) == {edited, raw}
    schema.execute(f"SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE {schema.ENTRIES} CASCADE")
    assert ids_in(schema.WORDS) == ids_in(schema.VECTORS) == ids_in(schema.QUEUE) == set()


def test_searches_and_workers_empty_the_queue_and_pass_by_a_writer(
    transactional_db, postgres, monkeypatch, caplog
):
    monkeypatch.setattr(queue, "BATCH", 3)
    monkeypatch.setattr("thena_django.memory.index.postgres.backend.MAX_QUEUED", 4)
    after_migrate()
    ids = [add_entry(FAQ, f"price {n}").pk for n in range(9)]
    with replaying():
        assert len(found("price", 9, dataset="faq")) == 4
    assert len(found("price", 9, dataset="faq")) == 7
    assert "wait to be indexed" in caplog.text
    assert len(found("price", 9, dataset="faq")) == 9

    def index_elsewhere():
        try:
            return queue.index_batch()
        finally:
            connections.close_all()

    with transaction.atomic(), ThreadPoolExecutor(1) as other:
        edit_entry(FAQ, ids[-1], text="changed")
        assert other.submit(index_elsewhere).result(30) == 2
    with WorkerThread():
        eventually(lambda: not ids_in(schema.QUEUE))
    assert (found("changed", dataset="faq"), found("8", dataset="faq")) == (["changed"], [])
