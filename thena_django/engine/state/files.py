"""Which images and PDFs a message may hold, and how many of them a request carries."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ..errors import InvalidInput, LimitExceeded
from ..messages import ChatMessage, File, Image, without_files
from ..support.values import clean_text

Part = Image | File

PDF = "application/pdf"
MAX_NAME_LENGTH = 255
_SIGNATURES = {
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/png": re.compile(rb"\x89PNG"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "image/gif": re.compile(rb"GIF8[79]a"),
    PDF: re.compile(rb"%PDF-"),
}


@dataclass
class Allowance:
    """Room for files: how many more, and how many more bytes."""

    count: int
    size: int

    def take(self, size: int) -> bool:
        if fits := self.count > 0 and size <= self.size:
            self.count, self.size = self.count - 1, self.size - size
        return fits


@dataclass(frozen=True)
class FileLimits:
    """The most files, and the most bytes of them, in one message and in one request."""

    count: int
    size: int

    def allowance(self) -> Allowance:
        return Allowance(self.count, self.size)

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = current_limits.set(self)
        try:
            yield
        finally:
            current_limits.reset(token)


#: Those of the run that is executing.
current_limits: ContextVar[FileLimits] = ContextVar("file_limits")


def content_type_of(content: bytes) -> str:
    """Tell a file's type by its first bytes, or return "" if it is unknown.

    A name or a declared type is only the sender's word.
    """
    return next((kind for kind, start in _SIGNATURES.items() if start.match(content)), "")


def clean_name(name: object) -> str:
    return clean_text(str(name or ""))[:MAX_NAME_LENGTH]


def by_kind(parts: Sequence[Part]) -> dict[str, Any]:
    """The `images` and `files` of a message or a result."""
    return {
        "images": tuple(part for part in parts if isinstance(part, Image)),
        "files": tuple(part for part in parts if isinstance(part, File)),
    }


def check_count(count: int, limits: FileLimits) -> None:
    if count > limits.count:
        raise LimitExceeded(
            f"There are {count} files; the limit is {limits.count} (MAX_FILES). "
            "Send fewer, or raise that setting."
        )


def checked_files(given: Iterable[Part], limits: FileLimits) -> list[Part]:
    """One message's files, each with a name and the kind that its bytes show."""
    parts: list[Part] = []
    room = limits.allowance()
    for number, part in enumerate(given, 1):
        check_count(number, limits)
        if not isinstance(part, Image | File):
            raise InvalidInput(f"File {number} is a {type(part).__name__}. Give an Image or File.")
        name = clean_name(part.name)
        subject = f"The file {name!r}" if name else f"File {number}"
        content = _checked_content(part.content, subject)
        if not room.take(len(content)):
            others = " with those before it" if len(content) <= limits.size else ""
            raise LimitExceeded(
                f"{subject} is too large{others}: a message's files may have {limits.size:,} "
                "bytes in all (MAX_FILE_BYTES). Send less, or raise that setting."
            )
        kind = content_type_of(content)
        cls, stem = (File, "document") if kind == PDF else (Image, "image")
        name = name or f"{stem}.{kind.partition('/')[2]}"
        parts.append(cls(kind, content, name, bool(part.is_required)))
    return parts


def _checked_content(content: object, subject: str) -> bytes:
    if not isinstance(content, bytes | bytearray | memoryview):
        raise InvalidInput(
            f"{subject} holds {type(content).__name__}, not bytes. Read it in binary mode."
        )
    if not (whole := bytes(content)):
        raise InvalidInput(f"{subject} is empty. Send its content, or leave it out.")
    if not content_type_of(whole):
        raise InvalidInput(
            f"{subject} is not a JPEG, PNG, WebP, GIF or PDF, going by its first bytes. "
            "Convert it to one of these, or send its text."
        )
    return whole


def within_limits(messages: list[ChatMessage]) -> list[ChatMessage]:
    """A request's messages, with a note for each file that the limits leave no room for."""
    places = [
        (index, part)
        for index in reversed(range(len(messages)))
        if messages[index].images or messages[index].files
        for part in messages[index].parts
    ]
    if not places:
        return messages
    room = current_limits.get().allowance()
    places.sort(key=lambda place: _rank(place[1]))
    kept = {(index, id(part)) for index, part in places if room.take(len(part.content))}

    def bounded(index: int) -> ChatMessage:
        return without_files(messages[index], lambda part: (index, id(part)) in kept)

    return [bounded(index) for index in range(len(messages))]


def _rank(part: Part) -> tuple[bool, bool]:
    # A contact's PDF has no name. Most providers drop it, so it must not crowd out an image.
    return not part.is_required, isinstance(part, File) and not part.name
