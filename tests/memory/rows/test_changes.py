"""Which of the site's writes reach the index, and that none of them suffers for it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, connections, transaction
from django.db.models import signals
from django.db.utils import ConnectionHandler

from tests.support.transactions import in_and_out_of_a_transaction
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django import InvalidInput
from thena_django.memory import SearchableModel, reindex, searchable
from thena_django.models import IndexedRow, MemoryEntry, RowChange
from thena_django.testing import run_queued

from .catalogue.models import Category, Gadget, Offer, Price, Product, Variant
from .helpers import declare, hits, indexed, product, titles

KETTLE = "Kettle\nDescription: Boils water."


def test_a_worker_follows_a_row_from_its_commit_to_its_deletion(transactional_db, embedder):
    declare()
    with transaction.atomic():  # No worker is alive, and nothing runs after the commit.
        kettle = product(description="Fits in a car.")
        assert not connection.run_on_commit
    with transaction.atomic():
        product("Ghost")
        transaction.set_rollback(True)
    assert (RowChange.objects.count(), embedder.requests) == (1, [])
    with WorkerThread():
        eventually(lambda: titles("parking"))
        (hit,) = hits("parking")
        assert (hit.title, hit.source, hit.url) == ("Kettle", "Kettle", "/products/kettle/")
        assert hit.row == f"catalogue.product:{kettle.pk}"
        kettle.delete()
        eventually(lambda: not IndexedRow.objects.exists())
    assert not MemoryEntry.objects.exists()


def test_many_saves_are_indexed_once_and_unchanged_passages_are_left_alone(db, embedder):
    calls = []
    declare(get_text=lambda self, row: calls.append(1) or row.description)
    paragraphs = [f"Part {number} is long. " * 30 for number in range(6)]
    kettle = product(description="\n\n".join(paragraphs))
    for _ in range(20):
        kettle.save()
    assert len(indexed()) == 6 and len(calls) == 1
    assert all(text.startswith("Kettle\nPart") for text in indexed())
    before = set(MemoryEntry.objects.values_list("pk", "stamp"))
    embedder.requests.clear()
    kettle.description = "\n\n".join([*paragraphs[:5], "Sold out."])
    kettle.save()
    run_queued()
    assert len(before & set(MemoryEntry.objects.values_list("pk", "stamp"))) == 5
    assert [text for text in embedder.texts if "Kettle" in text] == ["Kettle\nSold out."]


def test_a_row_moves_between_tenants_and_in_and_out_of_the_queryset(db):
    declare()
    kettle = product()
    for changes, expected in [
        ({}, ["north"]),
        ({"shop": "south"}, ["south"]),
        ({"is_public": False}, []),
        ({"is_public": True}, ["south"]),
        ({"shop": None}, []),
    ]:
        vars(kettle).update(changes)
        kettle.save()
        run_queued()
        assert list(MemoryEntry.objects.values_list("tenant", flat=True)) == expected


def test_proxies_children_and_cascades(db):
    declare()
    owner = Category.objects.create()
    Offer.objects.create(name="Offer", owner=owner)
    gadget = Gadget.objects.create(name="Gadget")
    product("Plain", "")
    assert indexed() == ["Gadget", "Offer", "Plain"]
    owner.delete()
    gadget.delete()
    Product.objects.filter(name="Plain").delete()
    assert indexed() == [] and not IndexedRow.objects.exists()
    assert not signals.pre_delete.has_listeners(RowChange)


def test_related_rows_are_followed(db):
    declare(fields=["size", "is_public", "category__name", "tags", "variants__colour"])
    kitchen, steel = (Category.objects.create(name=name) for name in ("Kitchen", "Steel"))
    kettle, other = product(size="S", category=kitchen), product("Other", is_public=False)
    head = "Kettle\nSize: Small\nIs public: Yes"
    assert indexed() == [f"{head}\nCategory name: Kitchen"]
    kitchen.name = "Home"
    kitchen.save()
    assert indexed() == [f"{head}\nCategory name: Home"]
    kitchen.delete()
    assert indexed() == [head]
    for add, remove in [
        (lambda: kettle.tags.add(steel), lambda: steel.product_set.clear()),
        (lambda: steel.product_set.add(kettle), lambda: kettle.tags.remove(steel)),
    ]:
        add()
        assert indexed() == [f"{head}\nTags: Steel"]
        remove()
        assert indexed() == [head]
    red = Variant.objects.create(product=kettle, colour="red")
    Variant.objects.create(product=kettle, colour="blue")
    assert indexed() == [f"{head}\nVariants colour: red, blue"]
    red.product = other
    red.save()
    assert indexed() == [f"{head}\nVariants colour: blue"]


def test_a_key_has_one_spelling_however_it_was_given(db, manage):
    declare()

    @searchable("shop")
    class Prices(SearchableModel):
        model = Price
        fields = ["amount"]

    kettle = product(id="AB" * 16)
    Price.objects.create(code='a:b, "ç"', amount="10")
    assert indexed() == [KETTLE, 'a:b, "ç"\nAmount: 10.00']
    Product.objects.get().save()
    Price.objects.get().save()
    assert len(indexed()) == 2 and titles("amount", "") == ['a:b, "ç"']
    assert manage("thena_index").count("0 added, 0 updated, 0 removed, 1 unchanged") == 2
    kettle.delete()
    Price.objects.all().delete()
    assert indexed() == []


def test_loaddata_with_a_row_before_the_one_that_it_refers_to(manage, tmp_path):
    declare(fields=["category__name"])
    rows = [
        {"model": "catalogue.product", "pk": "a" * 32, "fields": {"name": "Pan", "category": 7}},
        {"model": "catalogue.category", "pk": 7, "fields": {"name": "Kitchen"}},
    ]
    (tmp_path / "shop.json").write_text(json.dumps(rows))
    manage("loaddata", tmp_path / "shop.json")
    assert indexed() == ["Pan\nCategory name: Kitchen"]


def test_reindex_tells_of_bulk_writes(db):
    declare(fields=["category__name"])
    kitchen = Category.objects.create(name="Kitchen")
    reindex(Product.objects.bulk_create([Product(name="Pan", category=kitchen)]))
    assert indexed() == ["Pan\nCategory name: Kitchen"]
    Category.objects.update(name="Home")
    reindex(Category.objects.all())
    assert indexed() == ["Pan\nCategory name: Home"]
    for rows, cause in [([7], "saved rows, not 7"), (Price.objects.all(), "catalogue.Price")]:
        with pytest.raises(InvalidInput, match=cause):
            reindex(rows)


@in_and_out_of_a_transaction
def test_save_works_while_the_queues_table_is_missing(is_atomic, caplog):
    declare()

    def to_no_table(execute, sql, *rest):
        return execute(sql.replace("thena_django_rowchange", "not_migrated"), *rest)

    with connection.execute_wrapper(to_no_table):
        product()
    assert Product.objects.count() == 1
    assert "catalogue.Product will not be indexed until `manage.py thena_index`" in caplog.text


def test_save_does_not_wait_for_a_worker_and_its_change_is_not_lost(transactional_db):
    has_begun, may_go_on = threading.Event(), threading.Event()

    def slowly(self, row):
        has_begun.set()
        may_go_on.wait(30)
        return row.description

    declare(get_text=slowly)
    kettle = product()
    with WorkerThread(), WorkerThread():
        assert has_begun.wait(30)
        kettle.description = "Sold out."
        kettle.save()
        eventually(lambda: not RowChange.objects.exists())  # The other worker has seen it.
        may_go_on.set()
        eventually(lambda: titles("sold"))
    assert indexed() == ["Kettle\nSold out."]


def test_two_open_transactions_note_the_same_row(transactional_db):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer.")
    declare(fields=["variants__colour"])
    kettle = product()

    def add_blue():
        Variant.objects.create(product=kettle, colour="blue")
        connection.close()

    with ThreadPoolExecutor() as pool, transaction.atomic():
        Variant.objects.create(product=kettle, colour="red")
        pool.submit(add_blue).result(20)
    assert indexed() == ["Kettle\nVariants colour: red, blue"]


@pytest.fixture
def other_database(db, tmp_path):
    own = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "other.sqlite3"}
    connections["other"] = other = ConnectionHandler({"default": {}, "other": own})["other"]
    with other.schema_editor() as editor:
        for model in (Category, Product, Gadget, Variant):
            editor.create_model(model)
    yield
    other.close()
    del connections["other"]


class _Router:
    def db_for_write(self, model, **hints):
        return "other" if model._meta.app_label == "catalogue" else None

    def db_for_read(self, model, **hints):
        return "default"  # As a replica that lags, its tables are empty.


def test_a_model_in_another_database_is_read_where_it_is_written(other_database, settings):
    settings.DATABASE_ROUTERS = [_Router()]
    declare()
    with transaction.atomic("other"):
        product("Ghost")
        transaction.set_rollback(True, "other")
    with transaction.atomic("other"):
        kettle = product()
        assert not RowChange.objects.exists()
    assert RowChange.objects.count() == 1
    assert indexed() == [KETTLE] and titles("water") == ["Kettle"]
    kettle.delete()
    assert indexed() == []


def test_one_model_in_two_databases(other_database):
    declare()
    declare(name="abroad", get_queryset=lambda self: Product.objects.using("other"))
    Product(pk=product().pk, name="Pan", description="Holds water.").save(using="other")
    run_queued()
    assert sorted(titles("water")) == ["Kettle", "Pan"]
