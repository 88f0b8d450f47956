"""Keyword search, and an index that follows every change, on each back end."""

import random
import sys
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from tests.memory.helpers import found, pad
from tests.support.processes import Child
from thena_django import remember
from thena_django.memory import MemoryScope, add_entry, delete_entry, edit_entry, search
from thena_django.models import MemoryEntry

FAQ = MemoryScope(dataset="faq")


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Prefere de MANHÃ", "manha"),
        ("Prefere de manha", "MANHA\u0303"),
        ("Prefers mornings", "Which morning?"),
        ("Duas vacinações", "vacinacao"),
        ("Exame admissional", "exames admissionais"),
        ("Quer agendar", "agendamento"),
        ("Aceita cartões", "cartao"),
        ("Quer pagar", "pagamentos"),
        ("Running shoes", "shoe"),
        ("Two orders", "order"),
        ("Has used it", "use"),
        ("قرأ الكتاب", "كتاب"),
        ("مُحَمَّد", "محمد"),
        ("Has allergies", "allergy"),
        ("Wohnt in der Hauptstraße", "HAUPTSTRASSE"),
        ("Любит утро", "УТРО"),
        ("喜欢早上看病", "早上"),
        ("सुबह पसंद है", "सुबह"),
        ("Code XK-42", "xk 42"),
        ("Model KTX-4471", "ktx4471"),
        ("배송은 무료입니다", "배송"),
        ("The Who", "the who"),
    ],
)
def test_case_accents_and_endings_are_ignored(backend, text, query):
    add_entry(FAQ, text)
    add_entry(FAQ, "Something else, 43")
    assert found(query, dataset="faq") == [text]


@pytest.mark.parametrize("query", ["", "  ", "?!", "the zebra", "%", "' OR 1=1 --", "z" * 200_000])
def test_a_query_with_no_word_in_common_finds_nothing(backend, query):
    add_entry(FAQ, "The dog is brown")
    assert found(query, dataset="faq") == []


def test_rare_and_exact_words_rank_first(backend):
    for text in ("cardiology price", "cardiologist price", "vaccine price", "price of parking"):
        add_entry(FAQ, text)
    assert found("price cardiology", 2, dataset="faq") == ["cardiology price", "cardiologist price"]


def test_a_key_is_searched_too(backend):
    add_entry(FAQ, "Unimed", key="health_plan")
    assert found("plan", dataset="faq") == ["Unimed"]


def test_keywords_need_no_numpy(ana, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    monkeypatch.setitem(sys.modules, "thena_django.memory.index.vectors", None)
    MemoryEntry.objects.filter(pk=remember("Has a dog").pk).update(
        vector=b"left", embedded_with="x"
    )
    assert found("dog") == ["Has a dog"]


@pytest.fixture
def indexed(backend):
    entry = add_entry(FAQ, "old price")
    pad(dataset="faq")
    assert found("price", dataset="faq") == ["old price"]
    return entry


def test_the_index_follows_plain_orm_writes(indexed):
    rows = MemoryEntry.objects.filter(pk=indexed.pk)
    rows.update(text="updated")
    assert found("updated", dataset="faq") == ["updated"]
    indexed.text = "saved"
    indexed.save(update_fields=["text"])
    assert (found("saved", dataset="faq"), found("updated", dataset="faq")) == (["saved"], [])
    rows.update(tenant="another")
    assert found("saved", dataset="faq") == []


def test_the_index_follows_a_rollback(indexed):
    with transaction.atomic():
        add_entry(FAQ, "never committed")
        assert found("committed", dataset="faq") == ["never committed"]
        transaction.set_rollback(True)
    add_entry(FAQ, "its id reused")
    assert (found("committed", dataset="faq"), found("id", dataset="faq")) == (
        [],
        ["its id reused"],
    )


def test_an_entry_that_expires_while_indexed_gives_up_its_place(indexed, monkeypatch):
    add_entry(FAQ, "price", expires=timedelta(hours=1))
    assert found("price", 1, dataset="faq") == ["price"]
    later = timezone.now() + timedelta(hours=2)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert found("price", 1, dataset="faq") == ["old price"]


def test_the_index_follows_another_process(transactional_db, indexed):
    code = (
        "from thena_django import forget, remember;"
        "forget(text='old price', dataset='faq'); remember('new price', dataset='faq')"
    )
    with Child("django", "shell", "-c", code) as child:
        assert child.process.wait(60) == 0
    assert found("price", dataset="faq") == ["new price"]


def test_a_kept_index_ranks_like_a_new_one_that_scores_every_entry(backend, configure):
    chance, words = random.Random(1), [f"w{n}" for n in range(60)]

    def text(length):
        return " ".join(chance.choices(words, [1 / (n + 1) for n in range(60)], k=length))

    rows = (MemoryEntry(dataset="faq", text=text(chance.randint(2, 12))) for _ in range(400))
    ids = [entry.pk for entry in MemoryEntry.objects.bulk_create(rows)]
    chance.shuffle(ids)
    for _ in range(15):
        edit_entry(FAQ, ids.pop(), text=text(5))
        delete_entry(FAQ, ids.pop())
        search(FAQ, "w1")
    queries = [text(5) for _ in range(40)]
    kept = [search(FAQ, query, 3) for query in queries]
    configure(MEMORY_INDEX_SIZE=1)  # Any change of settings drops the indexes.
    assert [search(FAQ, query, 500)[:3] for query in queries] == kept
