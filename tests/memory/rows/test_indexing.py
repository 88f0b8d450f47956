"""A row's files, and what a worker does when something fails."""

import threading

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage
from django.utils import timezone

from tests.memory.files import at, pdf
from tests.support.workers import WorkerThread
from thena_django.memory import OpenAIEmbedder, embed
from thena_django.memory.readers import kinds
from thena_django.memory.rows import indexing, queue
from thena_django.models import IndexedRow, MemoryEntry
from thena_django.runtime.pools import row_pool
from thena_django.testing import run_queued

from .helpers import declare, hits, indexed, let_time_pass, problems, product, titles

pytestmark = pytest.mark.django_db
KETTLE = "Kettle\nDescription: Boils water."


def manual(content=b"Descale it.", name="care.txt"):
    return ContentFile(content, name)


def test_a_file_is_read_once_under_the_rows_title(quick_readers, monkeypatch):
    declare()
    pages = pdf([at(72, 100, "Fill it first.")], [at(72, 100, "Descale it monthly.")])
    kettle = product(manual=manual(pages, "manuals/care.pdf"))
    run_queued()
    (hit,) = hits("descale")
    assert (hit.text, hit.source) == ("Kettle\nDescale it monthly.", "care.pdf")
    assert (hit.title, hit.page, hit.url) == ("Kettle", 2, "/products/kettle/")
    monkeypatch.setattr(kinds, "extract", None)  # A second reading would fail.
    kettle.description = ""
    kettle.save()
    assert indexed() == ["Kettle", "Kettle\nDescale it monthly.", "Kettle\nFill it first."]
    assert not problems()
    kettle.manual.delete()
    assert indexed() == ["Kettle"]


def test_passages_fit_the_embedder_with_their_heading(embedder, monkeypatch):
    monkeypatch.setattr(OpenAIEmbedder, "fits", lambda self, text: len(text.split()) <= 30)
    declare()
    long = " ".join(f"Part {number} works." for number in range(200))
    product("A very fine kettle", f"{long} ![](data:image/png;base64,{'QUJD' * 900})")
    product("A very fine pan", "", manual=manual(long.encode()))
    texts = indexed()
    assert all(each.startswith("A very fine") and len(each.split()) <= 30 for each in texts)
    assert "".join(texts).count("works.") == 400 and "QUJD" not in "".join(texts)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [(b"No PDF", "a.pdf", "damaged"), (b"x", "a.png", ".pdf"), (b"x" * 99, "a.txt", "MB")],
)
def test_a_refused_file_takes_the_old_ones_place_and_leaves_the_text(
    quick_readers, monkeypatch, content, name, cause
):
    monkeypatch.setattr(kinds, "MAX_FILE_BYTES", 50)
    declare()
    kettle = product(manual=manual())
    assert len(indexed()) == 2
    kettle.manual.save(name, ContentFile(content))
    for _ in range(2):
        assert indexed() == [KETTLE] and cause in problems()[0]
        assert IndexedRow.objects.get().due_at is None
        kettle.save()
    kettle.manual.save("b.txt", manual())
    assert len(indexed()) == 2 and not problems()


def test_a_storage_that_is_down_keeps_the_passages_and_a_lost_file_does_not(monkeypatch):
    declare()
    kettle = product(manual=manual())
    before = indexed()
    with monkeypatch.context() as patch:
        patch.setattr(FileSystemStorage, "size", lambda *args: 1 / 0)
        kettle.save()
        assert indexed() == before and "ZeroDivisionError" in problems()[0]
    let_time_pass()
    assert indexed() == before and not problems()
    kettle.manual.storage.delete(kettle.manual.name)
    kettle.save()
    assert (indexed(), problems()) == ([KETTLE], ["The file is not in its storage."])


@pytest.mark.parametrize(
    ("method", "fault", "cause"),
    [
        ("get_text", lambda: {}["Ana's secret"], "KeyError at "),
        ("get_title", lambda: 7, "get_title() gave a value of the wrong type: int"),
        ("get_url", lambda: "javascript:alert(1)", "URL must begin with"),
        ("get_tenant", lambda: None, "wrong type: NoneType"),
        ("get_tenant", lambda: "x" * 256, "more than 255 characters"),
    ],
)
def test_a_method_that_fails_costs_only_its_row_and_is_tried_again(method, fault, cause, caplog):
    broken = set()
    declare(**{method: lambda self, row: fault() if row.name in broken else "/fine"})
    kettle = product()
    assert len(indexed()) == 1
    broken.add("Kettle")
    kettle.save()
    product("Pan")
    pauses = []
    for _ in range(2):
        let_time_pass()
        assert len(indexed()) == 1 and cause in problems()[0]
        due_at = IndexedRow.objects.get(key=kettle.pk).due_at
        pauses.append(round((due_at - timezone.now()).total_seconds() / 60))
    assert pauses == [1, 2] and caplog.text.count("Indexing catalogue.product") == 1
    assert "secret" not in caplog.text + problems()[0]
    broken.clear()
    let_time_pass()
    run_queued()
    assert MemoryEntry.objects.count() == 2 and not problems()


def test_with_the_embedder_down_rows_are_found_by_keyword_and_embedded_later(embedder):
    declare()
    embedder.failure = (503, {"error": {"message": "Down"}})
    for name in ("Kettle", "Pan"):
        product(name, "Fits in a car.")
        run_queued()
    assert len(titles("fits")) == 2 and len(embedder.requests) == 1
    assert ["only by keyword" in each for each in problems()] == [True, True]
    embedder.failure, embed.get_embedding()._resting_until = None, 0
    let_time_pass()
    run_queued()
    assert len(titles("parking")) == 2 and not problems()


def test_a_row_that_kills_its_workers_is_given_up_alone():
    def deadly(self, row):
        if row.name == "Bomb":
            raise KeyboardInterrupt
        return ""

    declare(get_text=deadly)
    bomb, _ = product("Bomb"), product()
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            run_queued()
        let_time_pass()
    assert indexed() == ["Kettle"] and ["begun 3 times" in each for each in problems()] == [True]
    bomb.name = "Mended"
    bomb.save()
    assert indexed() == ["Kettle", "Mended"]


def test_a_worker_that_lost_its_lease_stores_nothing():
    def overtaken(self, row):
        if row.description == "Old.":
            kettle.description = "New."
            kettle.save()
            let_time_pass()
            run_queued()
        return row.description

    declare(get_text=overtaken)
    kettle = product(description="Old.")
    indexing.work_on(queue.claim_next())
    assert list(MemoryEntry.objects.values_list("text", flat=True)) == ["Kettle\nNew."]


@pytest.mark.django_db(transaction=True)
def test_a_worker_that_leaves_hands_its_rows_back():
    has_begun, may_go_on = threading.Event(), threading.Event()
    declare(get_text=lambda self, row: has_begun.set() or (may_go_on.wait(30) and "Done."))
    product()
    with WorkerThread():
        assert has_begun.wait(30)
    assert IndexedRow.objects.values_list("claim", "attempts").get() == (None, 0)
    may_go_on.set()
    assert indexed() == ["Kettle\nDone."]
    row_pool.submit(lambda: None).result(30)  # Its thread must not outlive the test.
