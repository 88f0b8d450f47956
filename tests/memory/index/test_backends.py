"""What every back end promises of a dataset's search. Facts are searched alike by all of them."""

import random
import struct

import pytest
from django.db import connection

from tests.memory.helpers import found
from thena_django.memory import MemoryScope, add_entry, edit_entry, search
from thena_django.models import MemoryEntry

FAQ = MemoryScope(dataset="faq")
pytestmark = pytest.mark.usefixtures("backend")


def test_keywords_and_vectors_are_combined(embedder, configure):
    for text in ("Free parking", "Free car wash", "Free coffee", "Has a dog"):
        add_entry(FAQ, text)
    assert found("free car", dataset="faq") == ["Free car wash", "Free parking", "Free coffee"]
    wash, parking = search(FAQ, "car")
    assert (wash.vector_score, parking.vector_score, parking.keyword_score) == (1, 1, None)
    assert [hit.text for hit in search(FAQ, "car", mode="keyword")] == ["Free car wash"]
    assert search(FAQ, "coffee", mode="vector") == []
    assert search(MemoryScope(dataset="empty"), "car") == []


@pytest.mark.parametrize("change", ["name", "size"])
def test_vectors_of_another_model_or_text_are_not_used(embedder, configure, manage, caplog, change):
    entry = add_entry(FAQ, "Free parking")
    assert found("car", dataset="faq") == ["Free parking"]
    if change == "name":
        configure(EMBEDDER=embedder.settings(model="large"))
    else:
        embedder.padding = 2
    assert (found("car", dataset="faq"), found("parking", dataset="faq")) == ([], ["Free parking"])
    assert caplog.text.count("thena_reembed") == 1
    manage("thena_reembed")
    assert found("car", dataset="faq") == ["Free parking"]
    edit_entry(FAQ, entry.pk, text="Has a dog")
    assert (found("car", dataset="faq"), found("pets", dataset="faq")) == ([], ["Has a dog"])
    MemoryEntry.objects.filter(pk=entry.pk).update(text="Other")
    assert found("pets", dataset="faq") == []


def test_odd_entries_and_queries_stay_text():
    scope = MemoryScope(tenant="o'neil/%s \\ :*", dataset="faq")
    huge = " ".join(f"{'語x' * 3}{n}{'é' * 90}" for n in range(4_200))
    texts = ["it's a:1 \\ & | ! (b) <-> 100%s", "z" * 5_000, "again " * 400, "?!", huge]
    MemoryEntry.objects.bulk_create(
        MemoryEntry(tenant=scope.tenant, dataset="faq", text=text) for text in texts
    )
    for query, text in [(texts[0], 0), ("again", 2), (huge, 4)]:
        assert search(scope, query)[0].text == texts[text]
    assert search(scope, "' | ! :* %(scope)s") == search(scope, "the zebra") == []


def test_a_large_dataset_gives_the_best_entry_however_common_the_words(monkeypatch):
    for name, value in {"SAMPLE": 100, "RARE_ROWS": 20, "COMMON_ROWS": 30, "SPARE_ROWS": 5}.items():
        monkeypatch.setattr(f"thena_django.memory.index.postgres.keywords.{name}", value)
    colours, goods = ["red", "blue", "green", "black"], ["shoes", "shirt", "socks", "hat", "belt"]
    texts = [f"item {colours[n % 4]} {goods[n % 5]} SKU-{n}" for n in range(600)]
    texts += ["item red blue striped", "item shoes hat belt"]
    texts[:0] = ["scarf scarf scarf wool", *["item scarf"] * 12]
    MemoryEntry.objects.bulk_create(MemoryEntry(dataset="faq", text=text) for text in texts)
    for query, best in {
        "item sku431": "item black shirt SKU-431",
        "scarf": texts[0],
        "red striped": texts[-2],
        "blue red item": texts[-2],
        "shoe hats": texts[-1],
    }.items():
        assert found(query, 1, dataset="faq") == [best]
    assert len(found("item", dataset="faq")) == len(found("green black", dataset="faq")) == 5


@pytest.mark.parametrize("exact_limit", [0, 50])
def test_a_small_tenant_gets_its_hits_beside_a_huge_one(
    backend, embedder, configure, manage, exact_limit
):
    """Every vector of the huge tenant, and of a contact, is nearer than any of the small one's."""
    chance = random.Random(1)

    def fill(count, car, **owner):
        rests = ([chance.random() * (1 - car) / 2 for _ in range(3)] for _ in range(count))
        return MemoryEntry.objects.bulk_create(
            MemoryEntry(
                text="car",
                vector=struct.pack("<4f", car, *rest),
                embedded_with="small / 4",
                **owner,
            )
            for rest in rests
        )

    contact = MemoryScope(tenant="small", session_id="ana")
    fill(20, 0.99, tenant="small", conversation=add_entry(contact, "car").conversation)
    fill(600, 0.9, tenant="huge", dataset="faq")
    fill(8, 0.2, tenant="small", dataset="faq")
    if backend.__name__ == "IndexedAtOnce":
        configure(SEARCH={"BACKEND": backend, "OPTIONS": {"exact_limit": exact_limit}})
        manage("thena_search_index")
        with connection.cursor() as cursor:  # As if the huge tenant were a hundred times larger.
            cursor.execute("SET LOCAL hnsw.max_scan_tuples = 200")
    for scope in (contact, *(MemoryScope(tenant=t, dataset="faq") for t in ("small", "huge"))):
        own = set(scope.entries().values_list("pk", flat=True))
        for mode in ("vector", "keyword", "combined"):
            ids = {hit.id for hit in search(scope, "car", 30, mode=mode)}
            assert (ids <= own, len(ids)) == (True, min(30, len(own)))


def test_a_search_of_another_dataset_causes_no_rebuild(configure, monkeypatch):
    configure(MEMORY_INDEX_SIZE=130)
    sizes = {"large": 200, "small": 60, "second": 60, "third": 60}
    MemoryEntry.objects.bulk_create(
        MemoryEntry(dataset=name, text=f"{name} {n}") for name in sizes for n in range(sizes[name])
    )
    assert found("7", dataset="large") == ["large 7"]
    read = set()
    for module in ("bm25", "postgres.lexemes"):
        monkeypatch.setattr(
            f"thena_django.memory.index.{module}.words_of",
            lambda text: read.add(text.split()[0]) or text.split(),
        )
    for name in ("small", "second", "third", "large"):
        assert found("7", dataset=name) == [f"{name} 7"]
    assert read == {"small", "second", "third"}
