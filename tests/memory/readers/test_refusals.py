"""A document that cannot be read is refused by name, with the cause."""

import sys
import zlib

import pytest

from tests.memory.files import PICTURE, archive, at, docx, paragraph, pdf, xlsx
from thena_django.memory.readers import Unreadable, documents, extraction

ENCRYPTED = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>"
COMPOUND = b"\xd0\xcf\x11\xe0" + bytes(500)
HELLO = [at(72, 100, "Hello.")]


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.pdf", lambda: pdf([PICTURE]), "may be a scan"),
        ("a.pdf", lambda: pdf([PICTURE, at(72, 780, "Scanned with an app")]), "may be a scan"),
        ("a.pdf", lambda: pdf(HELLO, trailer=ENCRYPTED), "is encrypted"),
        ("a.pdf", lambda: pdf(HELLO)[:200], "is damaged"),
        ("a.pdf", lambda: b"", "is damaged"),
        ("a.pdf", lambda: pdf(*[b""] * 1_001), "more than 1,?000 pages"),
        ("a.docx", lambda: COMPOUND + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
        ("a.docx", lambda: COMPOUND, "old Word or Excel"),
        ("a.xls", lambda: COMPOUND, "old Word or Excel"),
        ("a.docx", lambda: docx(paragraph("Hello."))[:-30], "is damaged"),
        ("a.docx", lambda: xlsx([["a"]]), "not of the kind"),
        ("a.docx", docx, "has no text"),
        ("a.xlsx", lambda: b"a,b\n1,2", "not of the kind"),
        ("a.xlsx", lambda: xlsx([["Fee"], ["=1+1"]]), "formula in A2 has no saved result"),
        ("a.xlsx", lambda: xlsx([["Exam", "Fee"]]), "has no entries"),
        ("a.html", lambda: "<div id=app></div><script>start()</script>", "has no text"),
        ("a.html", lambda: "", "has no text"),
        ("a.html", lambda: "<div>" * 3_000 + "Lost.", "is damaged"),
    ],
)
def test_the_cause_is_named(read, quick_readers, name, make, cause):
    with pytest.raises(Unreadable, match=f"{name}: .*{cause}"):
        read(name, make())


def test_an_archive_is_refused_before_it_is_unpacked(read, quick_readers):
    data = bytearray(archive({"word/document.xml": "x"}))
    stated_size = data.index(b"PK\x01\x02") + 24
    data[stated_size : stated_size + 4] = (201 << 20).to_bytes(4, "little")
    with pytest.raises(Unreadable, match="unpacks to more than 200 MB"):
        read("a.docx", bytes(data))


def test_a_small_file_cannot_grow_without_end_by_its_header(read, quick_readers, monkeypatch):
    monkeypatch.setattr(documents, "MAX_ANSWER_BYTES", 20_000)
    with pytest.raises(Unreadable, match="unpacks to more than"):
        read("a.html", f"<table><tr><th>{'Exam ' * 100}<th>Fee{'<tr><td>Scan<td>9' * 50}")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_a_file_cannot_take_more_memory_than_the_cap(read, readers, monkeypatch):
    monkeypatch.setattr(extraction, "MAX_MEMORY_BYTES", 200 << 20)
    assert read("a.pdf", pdf(HELLO)) == ["Hello."]
    packer = zlib.compressobj()
    start, more = (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "ab")
    with pytest.raises(Unreadable, match="takes over 200 MB of memory"):
        read("a.pdf", pdf(start + more * 500))


def test_a_slow_reader_is_ended(read, readers, monkeypatch):
    monkeypatch.setattr(extraction, "MAX_SECONDS", 0)
    with pytest.raises(Unreadable, match="takes over 0 seconds"):
        read("a.pdf", pdf(HELLO))


def test_a_missing_library_names_the_extra(read, tmp_path, monkeypatch):
    (tmp_path / "openpyxl.py").write_text("raise ModuleNotFoundError(name='openpyxl')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(Unreadable, match=r"needs openpyxl.*thena-django\[documents\]"):
        read("a.xlsx", b"PK")
