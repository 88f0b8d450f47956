"""`add_document`, and documents in `thena_ingest`."""

import io
import os
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError
from django.db import connection

from tests.memory.files import PICTURE, at, docx, paragraph, pdf, xlsx
from tests.memory.helpers import found
from thena_django import InvalidInput, migrations
from thena_django.memory import MemoryScope, OpenAIEmbedder, add_document, delete_document, search
from thena_django.models import Document, MemoryEntry

pytestmark = pytest.mark.django_db
SHOP = MemoryScope(dataset="shop")
LONG = " ".join(f"Feature number {n} works well." for n in range(110))


def texts():
    return list(MemoryEntry.objects.order_by("pk").values_list("text", flat=True))


def test_a_long_text_is_split_under_its_title_and_replaced_by_name():
    document = add_document(SHOP, LONG, "product 7", title="Kettle", url="/products/7/")
    pieces = [each.text for each in document.passages()]
    assert all(piece.startswith("Kettle\n") and len(piece) <= 800 for piece in pieces)
    assert " ".join(piece.removeprefix("Kettle\n") for piece in pieces) == LONG
    (hit,) = search(SHOP, "57")
    assert (hit.source, hit.title, hit.page, hit.url) == (
        "product 7",
        "Kettle",
        None,
        "/products/7/",
    )
    add_document(MemoryScope(tenant="north", dataset="shop"), "Theirs.", "product 7")
    add_document(SHOP, "Sold out.", "product 7")
    assert texts() == ["Theirs.", "Sold out."]
    assert not add_document(SHOP, " ", "product 7").passages()
    add_document(SHOP, "Back.", "product 7")
    assert [delete_document(SHOP, "product 7") for _ in "ab"] == [True, False]
    assert (texts(), Document.objects.get().tenant) == (["Theirs."], "north")


def test_a_file_in_any_form(tmp_path):
    (path := tmp_path / "a.md").write_bytes(data := b"# Hours\nAll day.")
    read_already = SimpleUploadedFile("c.md", data)
    read_already.read()
    with path.open("rb") as file:
        given = [(path,), (file, "Label"), (read_already,), (ContentFile(data, "d.md"),)]
        given += [(data, "e.md"), (io.BytesIO(data), "f.md"), (data.decode(), "g.md")]
        names = [add_document(SHOP, *each).name for each in given]
    assert names == ["a.md", "Label", "c.md", "d.md", "e.md", "f.md", "g.md"]
    assert texts() == ["Hours\nAll day."] * 7


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((SHOP, "prices.pdf"), {}, "need a name.*pass a Path"),
        ((SHOP, "Text.", " "), {}, "name is empty"),
        ((SHOP, None, "a"), {}, "not NoneType"),
        ((SHOP, io.StringIO("Text."), "a.txt"), {}, "binary mode"),
        ((SHOP, b"Text.", "a.odt"), {}, "a.odt: Only these kinds"),
        ((SHOP, "Text.", "a"), {"url": "javascript:alert(1)"}, "must begin with"),
        ((MemoryScope(session_id="ana"), "Text.", "a"), {}, "belongs to a dataset"),
    ],
)
def test_bad_arguments_are_named(arguments, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        add_document(*arguments, **options)
    assert not Document.objects.exists()


def test_a_passage_that_moves_to_another_page_keeps_its_vector(quick_readers, embedder):
    parking = [at(72, 100, "Parking is free.")]
    add_document(SHOP, pdf(parking), "rules.pdf")
    embedder.requests.clear()
    add_document(SHOP, pdf([at(72, 100, "Welcome.")], parking), "rules.pdf")
    assert "Parking is free." not in embedder.texts
    assert [(hit.title, hit.page) for hit in search(SHOP, "car", 1)] == [("rules.pdf", 2)]


def test_passages_fit_the_embedder(embedder, monkeypatch, manage, tmp_path):
    monkeypatch.setattr(OpenAIEmbedder, "fits", lambda self, text: len(text.split()) <= 30)
    (tmp_path / "a.md").write_text(f"# Kettle\n{LONG}")
    add_document(SHOP, LONG, "product 7", title="Kettle")
    manage("thena_ingest", "shop", tmp_path)
    assert 20 < max(len(text.split()) for text in texts()) <= 30
    assert sum(text.count("works well.") for text in texts()) == 220


def test_with_the_embedder_down_a_document_is_found_by_keyword(embedder):
    embedder.failure = (401, {})
    add_document(SHOP, "Parking is free.", "a")
    assert found("parking", dataset="shop") == ["Parking is free."]


def test_a_folders_documents_are_read_only_when_asked_for(readers, manage, tmp_path):
    (tmp_path / "a.txt").write_text("Text.")
    (tmp_path / "b.docx").write_bytes(docx(paragraph("Word.")))
    (tmp_path / "c.XLSX").write_bytes(xlsx([["Excel."]]))
    (tmp_path / "d.html").write_text("<p>Page.")
    assert "b.docx: --documents reads it" in manage("thena_ingest", "shop", tmp_path)
    manage("thena_ingest", "shop", tmp_path / "d.html")
    assert texts() == ["Text.", "Page."]
    manage("thena_ingest", "shop", tmp_path, "--documents")
    assert texts() == ["Text.", "Page.", "Word.", "Excel."]


def test_a_scan_leaves_the_dataset_as_it_was(quick_readers, manage, tmp_path):
    add_document(SHOP, pdf([at(72, 100, "Hello.")]), "a.pdf")
    (path := tmp_path / "a.pdf").write_bytes(pdf([PICTURE]))
    with pytest.raises(CommandError, match=r"a\.pdf: .* may be a scan"):
        manage("thena_ingest", "shop", path)
    with pytest.raises(InvalidInput, match=r"a\.pdf: .* may be a scan"):
        add_document(SHOP, path)
    assert texts() == ["Hello."]


def test_prune_deletes_only_the_commands_own_documents(manage, tmp_path):
    add_document(SHOP, "From code.", "product 7")
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(f"In {name}")
        manage("thena_ingest", "shop", tmp_path / name, "--prune")
    assert texts() == ["From code.", "In b.txt"]
    assert {each.name for each in SHOP.documents()} == {"product 7", "b.txt"}


def test_a_files_name_is_the_same_in_an_ascii_locale(manage, tmp_path):
    escaped = "preço.txt".encode().decode("ascii", "surrogateescape")
    (tmp_path / os.fsdecode(os.fsencode(escaped))).write_text("Text.")
    manage("thena_ingest", "shop", tmp_path / escaped)
    assert Document.objects.get().name == "preço.txt"


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("The KTX-4471 kettle", "ktx4471"),
        ("A chaleira (KTX-4471/B) é boa", "ktx4471b"),
        ("The KTX4471 kettle", "ktx-4471"),
        ("The KTX-4471 kettle", "KTX 4471"),
        ("배송은 무료입니다", "배송"),
    ],
)
def test_a_code_or_a_korean_word_is_found_as_people_type_it(text, query):
    add_document(SHOP, f"{text}.\n\nThe KTX-9000 toaster.\n\n반품 안내.", "a")
    assert found(query, 1, dataset="shop") == [f"{text}."]


def test_files_that_an_earlier_release_ingested_become_documents():
    for file in ("a.md", "a.md", "b.md", ""):
        MemoryEntry.objects.create(dataset="shop", file=file, text="Text.")
    (module,) = Path(migrations.__path__[0]).glob("*[0-9]_documents.py")
    migration = import_module(f"{migrations.__name__}.{module.stem}")
    migration.add_ingested_files(apps, SimpleNamespace(connection=connection))
    assert {each.name: each.passages().count() for each in SHOP.documents()} == {
        "a.md": 2,
        "b.md": 1,
    }
