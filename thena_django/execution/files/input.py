"""Reads the `files=` of `run` and `start`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from django.core.files import File as DjangoFile

from ...conf import get_settings
from ...engine.errors import InvalidInput
from ...engine.messages import File, Image
from ...engine.state.files import FileLimits, Part, check_count, checked_files, clean_name


def get_limits() -> FileLimits:
    settings = get_settings()
    return FileLimits(settings.MAX_FILES, settings.MAX_FILE_BYTES)


def read_files(given: object) -> tuple[Part, ...]:
    if given is None:
        return ()
    if not isinstance(given, list | tuple):
        raise InvalidInput(f"files must be a list, not {type(given).__name__}: files=[...].")
    check_count(len(given), limits := get_limits())
    # One at a time, and a byte past the limit, so that too much is refused before it is all read.
    parts = (read_file(each, number, limits.size + 1) for number, each in enumerate(given, 1))
    return tuple(checked_files(parts, limits))


def read_file(given: object, number: int, most: int) -> Part:
    """Read at most `most` bytes of a caller's file, and check nothing else."""
    if isinstance(given, Image | File):
        return replace(given, is_required=True)
    if not isinstance(given, Path | DjangoFile):
        raise InvalidInput(
            f"File {number} is a {type(given).__name__}. Give an Image, a File, a pathlib.Path "
            "or a Django File."
        )
    name = clean_name(PurePath(given.name or "").name)
    try:
        content = _read_path(given, most) if isinstance(given, Path) else _read_django(given, most)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        subject = f"The file {name!r}" if name else f"File {number}"
        raise InvalidInput(
            f"{subject} cannot be read ({cause}). Give one that exists, in binary mode."
        ) from error
    return File("", content, name, is_required=True)


def _read_path(path: Path, most: int) -> bytes:
    with path.open("rb") as file:
        return file.read(most)


def _read_django(file: Any, most: int) -> Any:
    """Read a Django file from its start, and leave it as the caller had it.

    A form may have read it, or may save it next.
    """
    if file.closed:
        with file.open("rb") as opened:
            return opened.read(most)
    place = 0
    with suppress(OSError):  # A stream cannot seek.
        place = file.tell()
        file.seek(0)
    content = file.read(most)
    with suppress(OSError):
        file.seek(place)
    return content
