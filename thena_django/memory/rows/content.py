"""What a declaration gives for a row, and the passages that this makes."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from django.db.models import Model

from ...engine.support.values import clean_text, is_text
from ...engine.wording import Code, Sentence
from ...models.contact_columns import MAX_LENGTH
from ..entries import MAX_SOURCE_LENGTH
from ..readers import Passage, Size, as_name, check_file, read_bytes, read_stream
from ..readers.kinds import MAX_FILE_BYTES
from ..readers.prose import split_section
from ..readers.text import without_embedded_files
from .declaration import Declaration, Unindexable
from .lookups import value_at

#: The name of the part that is the row's own text. A file's part is named after its field.
TEXT = ""
#: Of the title that heads each passage.
_HEADING_LENGTH = 100


@dataclass(frozen=True)
class Content:
    """A row's content, in parts: its text, and each of its files."""

    tenant: str
    title: str
    url: str
    text: str
    #: By field, each `FieldFile` that has a file.
    files: dict[str, Any]

    @property
    def parts(self) -> list[str]:
        return [TEXT, *self.files]

    def file_name(self, part: str) -> str:
        return "" if part == TEXT else as_name(PurePath(self.files[part].name).name)

    def digest(self, part: str) -> str:
        """Return what differs once the part would give other passages. It reads no file."""
        own = self.text if part == TEXT else _version_of(self.files[part])
        seen = json.dumps([self.tenant, self.title, self.url, own])
        return hashlib.sha256(seen.encode()).hexdigest()[:32]

    def passages(self, part: str, size: Size, warn: Callable[[Sentence], None]) -> list[Passage]:
        """Split a part into passages that each name the row. A file may raise Unreadable."""
        heading = self.title[: min(_HEADING_LENGTH, size.length // 4)]
        if part == TEXT:
            blocks = [each.strip() for each in re.split(r"\n\s*\n", self.text) if each.strip()]
            texts = split_section(heading, blocks, size)
            return [Passage(text, self.title, self.title, None, self.url) for text in texts]
        file, name = self.files[part], self.file_name(part)
        check_file(name, file.size)
        with file.storage.open(file.name, "rb") as opened:
            data = read_stream(opened)
        room = Size(size.length - len(heading) - 1, lambda text: size.fits(f"{heading}\n{text}"))
        # The URL is the row's: that of the storage may be private, or expire.
        return [
            Passage(f"{heading}\n{each.text}".strip(), name, self.title, each.page, self.url)
            for each in read_bytes(name, data, room, warn=warn)
        ]


def content_of(declaration: Declaration, row: Model, tenant: str) -> Content:
    """Call the site's methods, which may raise anything."""
    options = declaration.options
    title = " ".join(_string("get_title", options.get_title(row), MAX_FILE_BYTES).split())
    url = _string("get_url", options.get_url(row), MAX_SOURCE_LENGTH)
    if url and not re.match("https?://|/", url):
        raise Unindexable(Code.ROW_BAD_URL())
    text = re.sub(r"\r\n?", "\n", _string("get_text", options.get_text(row), MAX_FILE_BYTES))
    files = {field: file for field in options.file_fields if (file := value_at(row, field))}
    return Content(tenant, title[:MAX_LENGTH], url, without_embedded_files(text), files)


def _string(method: str, value: object, limit: int) -> str:
    if value is not None and not is_text(value):
        raise Unindexable(Code.ROW_WRONG_TYPE(method=method, kind=type(value).__name__))
    if len(text := str(value or "")) > limit:
        raise Unindexable(Code.ROW_TOO_LONG(method=method, limit=limit))
    return clean_text(text).strip()


def _version_of(file: Any) -> list[object]:
    # Some storages overwrite a file under its name, and not all know when.
    version = [file.name, file.size]
    with suppress(NotImplementedError):
        version.append(file.storage.get_modified_time(file.name).timestamp())
    return version
