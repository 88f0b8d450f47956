"""Adds a long text or a file to a dataset as a document, and deletes one."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from django.core.files import File

from ..conf import get_settings
from ..db.transactions import writes
from ..engine.errors import InvalidInput, ProviderError
from ..models import Document
from ..models.contact_columns import MAX_LENGTH
from .embed import get_embedding, logger
from .entries import MAX_SOURCE_LENGTH, read_string
from .ingest import ingest, reembed
from .readers import (
    Passage,
    Size,
    as_name,
    naming,
    read_bytes,
    read_file,
    read_stream,
    read_string_as,
)
from .readers.passages import PASSAGE_LENGTH
from .scope import MemoryScope


def add_document(
    scope: MemoryScope,
    content: "str | bytes | os.PathLike[str] | IO[bytes] | File[Any]",
    name: str | None = None,
    *,
    title: str = "",
    url: str = "",
    keep_edits: bool = True,
) -> Document:
    """Split a text or a file into passages, which replace those of the document of that name.

    A `str` is the text itself. A file is a `Path`, an open file, a Django `File` or `bytes`.
    """
    name = _read_name(scope, _own_name(content) if name is None else name)
    title = read_string("title", title, MAX_LENGTH)
    if (url := read_string("url", url, MAX_SOURCE_LENGTH)) and not re.match("https?://|/", url):
        raise InvalidInput(f"The url must begin with https://, http:// or /, not {url!r:.50}.")
    passages = [
        each._replace(title=title or each.title, url=url or each.url)
        for each in _read(content, name, title)
    ]
    document = _store(scope, name, passages, keep_edits)
    _embed(document)
    return document


@writes
def delete_document(scope: MemoryScope, name: str) -> bool:
    """Delete a document and its passages. False means that the dataset has none of that name."""
    tidied = _read_name(scope, name, limit=None)
    # The command's names are the files' own, which may begin with a space.
    name = as_name(name) if scope.documents().filter(name=as_name(name)).exists() else tidied
    scope.lock()
    passages = scope.entries().filter(file=name).delete()[0]
    return bool(scope.documents().filter(name=name).delete()[0] or passages)


def passage_size() -> Size:
    """Return the size of a passage that can be stored, and that the embedder reads whole."""
    length = min(PASSAGE_LENGTH, get_settings().MAX_MEMORY_ENTRY_LENGTH)
    return Size(length, embedding.fits) if (embedding := get_embedding()) else Size(length)


@writes
def _store(scope: MemoryScope, name: str, passages: list[Passage], keep_edits: bool) -> Document:
    ingest(scope, {name: passages}, keep_edits=keep_edits, origin=Document.Origin.CODE)
    return scope.documents().get(name=name)


def _embed(document: Document) -> None:
    if (embedding := get_embedding()) and not embedding.is_resting:
        lacking = document.passages().exclude(embedded_with__startswith=embedding.label_prefix)
        with suppress(ProviderError), embedding.noting_failure():
            list(reembed(embedding, lacking) if lacking.exists() else ())


def _own_name(content: object) -> str:
    path = content if isinstance(content, os.PathLike) else getattr(content, "name", None)
    if not path or not isinstance(path, str | os.PathLike):
        raise InvalidInput("A text or bytes need a name. To add a file by its path, pass a Path.")
    return Path(path).name


def _read_name(scope: MemoryScope, name: object, limit: int | None = MAX_LENGTH) -> str:
    if not scope.dataset:
        raise InvalidInput("A document belongs to a dataset, and this scope is a conversation.")
    if not (name := as_name(read_string("name", name, limit))):
        raise InvalidInput("The name is empty.")
    return name


def _read(content: object, name: str, title: str) -> list[Passage]:
    size = passage_size()
    if isinstance(content, os.PathLike):
        return read_file(Path(content), size, warn=logger.warning)
    with naming(name):
        if isinstance(content, str):
            return read_string_as(name, content, size, title)
        # The file's own name tells its kind, where the document's may be any label.
        own_name = getattr(content, "name", None)
        kind = own_name if isinstance(own_name, str) and Path(own_name).suffix else name
        if hasattr(content, "read"):
            content = read_stream(content)
        if not isinstance(content, bytes):
            raise InvalidInput(
                "The content must be a text, bytes, a Path or a file that is open in binary mode, "
                f"not {type(content).__name__}."
            )
        return read_bytes(
            kind, content, size, warn=lambda text: logger.warning("%s: %s", name, text)
        )
