"""Choose the reader for a file's bytes, or for a text, by its name."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from ...engine.support.values import clean_text
from ...engine.wording import Code, Sentence
from .documents import passages_of
from .extraction import extract
from .json_lines import read_json_lines
from .passages import Passage, Size, Unreadable
from .prose import read_markdown, read_text
from .tables import read_csv
from .text import decode, without_embedded_files

MAX_FILE_BYTES = 100 * 1024 * 1024
_TABLES = (".csv", ".tsv")
_READERS: dict[str, Callable[[str, Size], list[Passage]]] = {
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".txt": read_text,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
}
_PAGES = (".html", ".htm")
TEXT_SUFFIXES = (*_READERS, *_TABLES)
DOCUMENT_SUFFIXES = (".pdf", ".docx", ".xlsx", *_PAGES)
SUFFIXES = (*TEXT_SUFFIXES, *DOCUMENT_SUFFIXES)
_CHARSET = re.compile(rb"""(?:<meta[^>]+charset|<\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.I)


def check_file(name: str, byte_count: int) -> None:
    """Raise Unreadable if a file's name or size rules it out."""
    if byte_count > MAX_FILE_BYTES:
        raise Unreadable(Code.FILE_TOO_LARGE_TO_READ(limit=MAX_FILE_BYTES >> 20))
    if (suffix := _suffix(name)) in (".doc", ".xls"):
        raise Unreadable(Code.FILE_OLD_FORMAT())
    if suffix not in SUFFIXES:
        raise Unreadable(Code.FILE_KIND_UNKNOWN(kinds=", ".join(SUFFIXES)))


def read_stream(file: Any) -> Any:
    """Read a file from its start, but no further than it takes to know that it is too large."""
    if getattr(file, "closed", False) and hasattr(file, "open"):  # A FileField's.
        with file.open("rb"):
            return file.read(MAX_FILE_BYTES + 1)
    with suppress(OSError, AttributeError):
        file.seek(0)
    return file.read(MAX_FILE_BYTES + 1)


def read_bytes(
    name: str,
    content: bytes,
    size: Size,
    *,
    encoding: str | None = None,
    header_line: int | None = None,
    warn: Callable[[Sentence], None],
) -> list[Passage]:
    """Read a file's content into passages, or raise Unreadable with the cause."""
    check_file(name, len(content))
    suffix = _suffix(name)
    if suffix in DOCUMENT_SUFFIXES and suffix not in _PAGES:
        extracted = extract(suffix[1:], content)
        for code, params in extracted.warnings:
            warn(Code[code](**params))
        passages = passages_of(extracted, size)
    else:
        declared = _declared_encoding(content) if suffix in _PAGES else None
        text, encoding = decode(content, encoding or declared)
        if not encoding.startswith("utf") and encoding != declared:
            warn(Code.FILE_NOT_UNICODE(encoding=encoding))
        passages = _read_decoded(suffix, text, size, header_line)
    if not passages:  # More often a failed export than a wish to delete what it held.
        if suffix in DOCUMENT_SUFFIXES:
            raise Unreadable(Code.FILE_HAS_NO_TEXT())
        raise Unreadable(Code.FILE_HAS_NO_ENTRIES())
    return passages


def read_string_as(name: str, text: str, size: Size, title: str) -> list[Passage]:
    """Read a text as its name's suffix says, or else as plain text under its title."""
    if len(text) > MAX_FILE_BYTES:
        raise Unreadable(Code.FILE_TOO_LARGE_TO_READ(limit=MAX_FILE_BYTES >> 20))
    text = re.sub(r"\r\n?", "\n", clean_text(text))
    if (suffix := _suffix(name)) != ".txt" and suffix in (*TEXT_SUFFIXES, *_PAGES):
        return _read_decoded(suffix, text, size)
    return read_text(without_embedded_files(text), size, title)


def _read_decoded(
    suffix: str, text: str, size: Size, header_line: int | None = None
) -> list[Passage]:
    text = without_embedded_files(text)
    if suffix in _PAGES:
        return passages_of(extract("html", text.encode()), size)
    if suffix in _TABLES:
        return read_csv(text, size, header_line)
    return _READERS[suffix](text, size)


def _suffix(name: str) -> str:
    return PurePath(name).suffix.lower()


def _declared_encoding(page: bytes) -> str | None:
    """Return the legacy encoding that a page names, unless it has since been saved as UTF-8."""
    with suppress(UnicodeError):
        page.decode()
        return None
    with suppress(LookupError):
        found = _CHARSET.search(page[:4096])
        name = codecs.lookup(found[1].decode() if found else "utf-8").name
        "a".encode(name)  # Some codecs, such as hex, are not for text.
        if not name.startswith("utf"):
            return "cp1252" if name in ("iso8859-1", "ascii") else name  # As browsers do.
    return None
