"""The check of each hit, the command, the system checks and the admin's page."""

from pathlib import Path

import pytest
from django.core import checks
from django.core.files.base import ContentFile
from django.core.management import CommandError
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.admin.helpers import ADMIN, by_tenant, make_user, text_of
from tests.execution.helpers import agent
from thena_django import Citation, DefinitionError, InvalidInput, ambient, recall, run
from thena_django.memory import (
    MemoryScope,
    add_entry,
    cite,
    delete_entry,
    edit_entry,
    search_tool,
    searchable,
)
from thena_django.memory.readers import kinds
from thena_django.memory.rows.checks import check_searchable_models
from thena_django.memory.rows.declaration import registered
from thena_django.models import IndexedRow, MemoryEntry
from thena_django.testing import call, run_queued, scripted

from .catalogue.models import Category, Product
from .helpers import declare, hits, indexed, problems, product, titles

NORTH = MemoryScope(tenant="north", dataset="shop")


def test_a_hit_is_dropped_as_soon_as_its_row_is_hidden_or_anothers(db, admin_client):
    declare()
    for number in range(30):
        product(f"Kettle {number}", "Water.")
    product("Pan", "It holds water, and much else besides.")
    run_queued()
    kettles = Product.objects.filter(name__startswith="Kettle")
    for change in ({"is_public": False}, {"shop": "south"}, {"shop": None}):
        kettles.update(**{"is_public": True, "shop": "north"} | change)
        assert titles("water", limit=2) == ["Pan"] and titles("water", "south") == []
    with ambient(tenant="north"):
        assert [hit.title for hit in recall("water", 1, dataset="shop")] == ["Pan"]
    page = admin_client.get(f"{ADMIN}/memoryentry/search/?dataset=shop&tenant=north&q=water")
    assert "Pan" in text_of(page) and "Kettle" not in text_of(page)
    kettles.update(shop="north")
    assert len(hits("water")) == 5


def test_what_cannot_be_confirmed_is_left_out(db, caplog, monkeypatch, manage):
    products = declare()
    kettle, _ = product(), product("Pan")
    add_entry(NORTH, "Water is free.")
    run_queued()
    monkeypatch.setattr(products, "get_tenant", lambda self, row: {"Pan": "north"}[row.name])
    assert sorted(titles("water")) == ["", "Pan"] and "KeyError" in caplog.text
    broken = Product.objects.extra(where=["no_such_column"])
    monkeypatch.setattr(products, "get_queryset", lambda self: broken)
    assert titles("water") == [""] and Product.objects.count() == 2
    monkeypatch.setattr(products, "get_queryset", lambda self: None)
    kettle.save()
    assert len(indexed()) == 3 and "get_queryset()" in problems()[0]
    with pytest.raises(CommandError, match=r"Products was not finished. get_queryset\(\) gave"):
        manage("thena_index")
    registered.clear()
    assert titles("water") == [""]
    assert "no longer declared" in manage("thena_index") and len(indexed()) == 3
    manage("thena_index", "--prune")
    assert indexed() == ["Water is free."] and not IndexedRow.objects.exists()


def test_other_entries_pay_nothing_for_the_check(db):
    add_entry(NORTH, "Water is free.")
    with CaptureQueriesContext(connection) as queries:
        assert titles("water") == [""]
    assert all("thena_django_memoryentry" in each["sql"] for each in queries)


def test_a_rows_passage_belongs_to_the_row(manage, tmp_path):
    declare()
    product()
    (text,) = indexed()
    passage = MemoryEntry.objects.get()
    with pytest.raises(InvalidInput, match="Edit that row"):
        edit_entry(NORTH, passage.pk, text="Free.")
    assert add_entry(NORTH, text).pk != passage.pk
    (tmp_path / "a.txt").write_text("Hello.")
    manage("thena_ingest", "shop", tmp_path / "a.txt", "--tenant=north", "--prune")
    assert delete_entry(NORTH, passage.pk)
    assert "1 updated" in manage("thena_index") and indexed().count(text) == 2


def test_the_command_mends_what_bulk_writes_missed(manage):
    Product.objects.bulk_create(Product(name=f"Cup {number}") for number in range(40))
    kettle = product(manual=ContentFile(b"Descale it.", "care.txt"))
    declare()
    assert "41 added" in manage("thena_index", "--dry-run") and indexed() == []
    assert "41 added" in manage("thena_index", "shop") and MemoryEntry.objects.count() == 42
    Product.objects.filter(name="Cup 1").update(is_public=False)
    Product.objects.filter(name="Cup 2").update(shop="south")
    Product.objects.filter(name="Cup 3").update(manual="lost.txt")
    Path(kettle.manual.path).write_text("Never descale it.")
    said = manage("thena_index")
    assert "catalogue.product in 'shop': 0 added, 3 updated, 1 removed, 37 unchanged." in said
    assert "lost.txt: The file is not in its storage." in said
    assert (titles("cup", "south"), hits("descale")[0].text[7:12]) == (["Cup 2"], "Never")
    assert "40 updated" in manage("thena_index", "--force")
    with pytest.raises(CommandError, match="Did you mean 'shop'"):
        manage("thena_index", "shops")


def test_the_command_reads_a_refused_file_again_and_one_with_a_warning_not(manage, monkeypatch):
    declare()
    product(manual=ContentFile("Atenção à água quente.".encode("cp1252"), "old.txt"))
    product("Pan", manual=ContentFile(b"Season the pan with oil, and then heat it.", "big.txt"))
    with monkeypatch.context() as patch:
        patch.setattr(kinds, "MAX_FILE_BYTES", 30)
        assert len(indexed()) == 3
    said = manage("thena_index")
    assert "1 updated, 0 removed, 1 unchanged" in said and "old.txt: It was read as" in said
    assert titles("oil") == ["Pan"] and "big.txt" not in said


async def _later(self, row):
    return ""


@pytest.mark.parametrize(
    ("changes", "id", "words"),
    [
        ({"model": "catalogue.Product"}, "E120", "model's class"),
        ({"model": MemoryEntry}, "E120", "of your own"),
        ({"fields": "name"}, "E121", "a list"),
        ({"fields": ["category__nmae"]}, "E121", "Category has no field named 'nmae'"),
        ({"fields": ["name__upper"]}, "E121", "name is no relation"),
        ({"fields": ["manual"]}, "E121", "put it in file_fields"),
        ({"file_fields": ["name"]}, "E121", "Name a FileField"),
        ({"related": ["name"]}, "E121", "Name a relation"),
        ({"tenant_field": "tags__name"}, "E121", "several values"),
        ({"name": "a:b"}, "E121", "letters"),
        ({"fields": [], "file_fields": []}, "E122", "no text"),
        ({"get_text": _later}, "E122", "not async"),
        ({"get_url": "/a"}, "E122", "def get_url(self, row)"),
        ({"queryset": Product.objects.none()}, "E123", "Did you mean get_queryset?"),
        ({"tenant": "shop"}, "E123", "Did you mean tenant_field?"),
        ({"get_queryset": lambda self: Product.objects.all()[:5]}, "E125", "slice"),
        ({"get_queryset": lambda self: Product.objects.values("name")}, "E125", "values"),
        ({"get_queryset": lambda self: Category.objects.all()}, "E125", "queryset of Product"),
    ],
)
def test_a_bad_declaration_is_reported_indexes_nothing_and_breaks_no_save(db, changes, id, words):
    declare(**changes)
    (error,) = check_searchable_models()
    assert error.id == f"thena_django.{id}" and words in f"{error.msg} {error.hint}"
    product()
    assert indexed() == []


def test_a_second_declaration_needs_a_name():
    declare(), declare("other"), declare(name="pt")
    assert check_searchable_models() == []
    declare()
    assert "thena_django.E124" in [each.id for each in checks.run_checks(tags=["thena_django"])]
    for wrong in (
        lambda: searchable(Product),
        lambda: declare("a b"),
        lambda: searchable("a")(int),
    ):
        with pytest.raises(DefinitionError):
            wrong()


def test_staff_see_their_tenants_rows_and_problems(admin_client, client, configure, settings):
    configure(ACCESS_POLICY=by_tenant)
    declare()
    product()
    product(manual=ContentFile(b"x", "ours.doc"))
    product(shop="south", manual="theirs.txt")
    product(shop=None)
    run_queued()
    product("New")
    shown = text_of(admin_client.get(f"{ADMIN}/dataset/"))
    assert "Products catalogue.product Dataset shop Indexed 3 Waiting for a worker 1" in shown
    assert "With problems 3" in shown and "theirs.txt: The file is not in" in shown
    client.force_login(make_user("ana", "view_memoryentry", tenant="north"))
    shown = text_of(client.get(f"{ADMIN}/dataset/"))
    assert "Indexed 2 With problems 1" in shown and "ours.doc" in shown
    assert "theirs" not in shown and "NoneType" not in shown
    settings.LANGUAGE_CODE = "pt-br"
    registered.clear()
    shown = text_of(admin_client.get(f"{ADMIN}/dataset/"))
    assert "O arquivo não está" in shown and "Não está mais declarado" in shown


def test_a_row_is_cited_with_its_address_to_its_own_tenant(db, configure):
    configure(SITE_URL="https://shop.example")
    declare()
    product()
    indexed()
    agent(tools=[search := search_tool("shop", cite=True)])
    kettle = Citation(title="Kettle", url="https://shop.example/products/kettle/")
    for tenant, cited in {"north": (kettle,), "south": ()}.items():
        with scripted(call(search, query="water"), f"Yes. {cite('Kettle', url=kettle.url)}"):
            result = run("desk", "A kettle?", tenant=tenant)
        assert (result.reply, result.citations) == ("Yes.", cited)
