"""`manage.py thena_ingest`."""

import io

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from tests.memory.helpers import found
from thena_django import ambient, recall, remember
from thena_django.models import MemoryEntry


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "kb" / "more").mkdir(parents=True)
    (folder / "faq.jsonl").write_text('{"text": "No pets", "source": "the sign"}\n')
    (folder / "logo.png").write_text("")
    (folder / "~$prices.csv").write_text("")
    (folder.parent / "prices.csv").write_text("Exam,Fee\nScan,100\nVaccine,90\n")
    (folder.parent / "faq.md").write_text("# Parking\nIt is free.\n")
    return folder.parent


def stored():
    return set(MemoryEntry.objects.values_list("pk", "stamp", "text"))


def test_a_folder_becomes_a_tenants_dataset_with_sources(manage, folder):
    output = manage("thena_ingest", "faq", folder, "--tenant", "north")
    assert "Reading more/faq.jsonl (3 of 3)" in output
    assert "logo.png: not a kind of file" in output
    assert output.endswith("Dataset 'faq': 4 added, 0 removed, 0 unchanged.\n")
    with ambient(tenant="north"):
        sources = {hit.source for hit in recall("scan pets parking", dataset="faq")}
    assert sources == {"prices.csv", "faq.md", "the sign"}
    assert found("scan", dataset="faq") == []


def test_a_second_run_changes_and_embeds_only_what_changed(manage, folder, embedder):
    manage("thena_ingest", "faq", folder)
    assert found("car", dataset="faq") == ["Parking\nIt is free."]
    before = stored()
    folder = folder.rename(folder.with_name("moved"))
    manage("thena_ingest", "faq", folder)
    assert stored() == before
    (folder / "prices.csv").write_bytes("Exam;Fee\r\nVaccine;90\r\nScan;120\r\n".encode("utf-16"))
    embedder.requests.clear()
    assert "prices.csv: 1 added, 1 removed, 1 unchanged" in manage("thena_ingest", "faq", folder)
    assert {row[2] for row in before ^ stored()} == {f"Exam: Scan\nFee: {n}" for n in (100, 120)}
    assert [text for text in embedder.texts if "\n" in text] == ["Exam: Scan\nFee: 120"]


def test_only_prune_deletes_a_missing_files_entries_and_nobody_elses(manage, folder):
    remember("By staff", dataset="faq", source="faq.md")
    manage("thena_ingest", "faq", folder)
    manage("thena_ingest", "faq", folder, "--tenant", "north")
    manage("thena_ingest", "other", folder)
    before = stored()
    (folder / "faq.md").unlink()
    assert "(--prune deletes them): faq.md" in manage("thena_ingest", "faq", folder)
    assert "1 removed" in manage("thena_ingest", "faq", folder, "--prune", "--dry-run")
    assert stored() == before
    manage("thena_ingest", "faq", folder, "--prune")
    assert [row[2] for row in before ^ stored()] == ["Parking\nIt is free."]
    assert found("parking", dataset="faq") == []


def test_bad_files_are_all_named_and_leave_the_dataset_as_it_was(manage, folder):
    manage("thena_ingest", "faq", folder)
    before = stored()
    (folder / "faq.md").write_text("# Parking\nIt is paid.\n")
    (folder / "prices.csv").write_text('Exam,Fee\n"Scan,100\n')
    with pytest.raises(CommandError, match=r"(?s)prices.csv: The row.*absent.md: No such file"):
        manage("thena_ingest", "faq", folder, folder / "absent.md", "--prune")
    assert stored() == before


def test_a_dry_run_opens_no_server_side_cursor(manage, folder, monkeypatch):
    """A pooler in transaction mode would lose it. Django opens each through chunked_cursor."""
    manage("thena_ingest", "faq", folder)
    monkeypatch.setattr(connection, "chunked_cursor", lambda: pytest.fail("A cursor was opened."))
    assert "0 added, 0 removed, 4 unchanged" in manage("thena_ingest", "faq", folder, "--dry-run")


@pytest.mark.parametrize(
    ("encoding", "options", "is_warned"),
    [
        ("utf-8", [], False),
        ("utf-16", [], False),
        ("cp1252", [], True),
        ("cp850", ["--encoding", "cp850"], True),
    ],
)
def test_an_encoding_that_is_not_unicode_is_named(manage, folder, encoding, options, is_warned):
    (path := folder / "faq.md").write_bytes("Só à tarde.".encode(encoding))
    output = manage("thena_ingest", "faq", path, *options)
    assert (f"faq.md was read as {encoding}" in output) == is_warned
    assert found("tarde", dataset="faq") == ["Só à tarde."]


def test_an_ascii_console_shows_entries_with_accents(db, folder):
    (folder / "faq.md").write_bytes("Olá.".encode())
    console = io.TextIOWrapper(io.BytesIO(), "ascii")
    call_command("thena_ingest", "faq", folder, verbosity=2, stdout=console)
    assert rb"+ Ol\xe1." in console.buffer.getvalue()


def test_two_files_cannot_share_a_source(manage, folder):
    (folder / "more" / "faq.md").write_text("Other.")
    with pytest.raises(CommandError, match=r"would both be the source 'faq\.md'"):
        manage("thena_ingest", "faq", folder / "faq.md", folder / "more" / "faq.md")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--encoding", "klingon"], "No encoding is named"),
        (["--max-length", "5"], "--max-length must be"),
        (["--header-line", "0"], "counts from 1"),
    ],
)
def test_a_bad_option_is_named(manage, folder, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        manage("thena_ingest", "faq", folder, *arguments)


def test_with_the_embedder_down_entries_are_stored_and_the_next_run_embeds(
    manage, folder, embedder
):
    embedder.failure = (401, {})
    assert "found by keyword" in manage("thena_ingest", "faq", folder)
    assert found("parking", dataset="faq") == ["Parking\nIt is free."]
    embedder.failure = None
    assert "Entries embedded: 4." in manage("thena_ingest", "faq", folder)
