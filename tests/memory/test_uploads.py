"""A worker's reading and embedding of uploaded documents."""

import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from tests.memory.helpers import found, read_uploads
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django.memory import MemoryScope, delete_document
from thena_django.memory.uploads import steps
from thena_django.memory.uploads.queue import queue_upload
from thena_django.models import Document, MemoryEntry

FAQ = MemoryScope(dataset="faq")


def upload(text="Parking is free."):
    queue_upload(FAQ, "a.txt", "a.txt", text.encode(), None)


def state():
    return Document.objects.get().status, [entry.text for entry in MemoryEntry.objects.all()]


def let_time_pass():
    Document.objects.update(due_at=timezone.now() - timedelta(seconds=1))


def test_a_worker_that_leaves_hands_its_document_to_the_next(
    transactional_db, embedder, monkeypatch
):
    has_begun, may_go_on, read_bytes = threading.Event(), threading.Event(), steps.read_bytes

    def slowly(*args, **options):
        has_begun.set()
        may_go_on.wait(30)
        return read_bytes(*args, **options)

    monkeypatch.setattr(steps, "read_bytes", slowly)
    upload()
    with WorkerThread():
        assert has_begun.wait(30)
    assert (state(), Document.objects.get().attempts) == (("reading", []), 0)
    may_go_on.set()
    with WorkerThread():
        eventually(lambda: state()[0] == "ready")
    assert found("car", dataset="faq") == ["Parking is free."]
    assert Document.objects.values_list("upload", "due_at").get() == (None, None)


def test_a_newer_upload_or_a_deletion_wins_over_a_slow_worker(db, monkeypatch):
    def overtaken_by(change):
        def read(*args, **options):
            change()
            return [steps.Passage("Old.")]

        with monkeypatch.context() as patch:
            patch.setattr(steps, "read_bytes", read)
            steps.work_on(steps.claim())

    upload("Old.")
    overtaken_by(lambda: upload("New."))
    assert state() == ("queued", [])
    overtaken_by(lambda: delete_document(FAQ, "a.txt"))
    assert not Document.objects.exists() and not MemoryEntry.objects.exists()


def test_a_document_that_kills_its_workers_is_given_up(db):
    upload()
    for _ in range(3):
        assert steps.claim() and not steps.claim()
        let_time_pass()
    read_uploads()
    assert state() == ("failed", [])
    assert "begun 3 times" in Document.objects.get().problems[0]["text"]


@pytest.mark.parametrize(("code", "status"), [(500, "embedding"), (401, "ready")])
def test_with_the_embedder_down_it_is_found_by_keyword(db, embedder, code, status):
    embedder.failure = (code, {})
    upload()
    read_uploads()
    assert state() == (status, ["Parking is free."])
    assert "found only by keyword" in Document.objects.get().problems[0]["text"]
    if status == "embedding":
        embedder.failure = None
        let_time_pass()
        read_uploads()
        assert Document.objects.values_list("status", "problems").get() == ("ready", [])
        assert found("car", dataset="faq") == ["Parking is free."]


def test_the_command_spares_an_upload(manage, tmp_path):
    upload()
    read_uploads()
    (tmp_path / "b.txt").write_text("Other.")
    manage("thena_ingest", "faq", tmp_path, "--prune")
    (tmp_path / "a.txt").write_text("From disk.")
    assert "Skipped a.txt: staff uploaded" in manage(
        "thena_ingest", "faq", tmp_path, "--keep-edits"
    )
    assert found("parking disk", dataset="faq") == ["Parking is free."]
    manage("thena_ingest", "faq", tmp_path)
    assert found("parking disk", dataset="faq") == ["From disk."]
