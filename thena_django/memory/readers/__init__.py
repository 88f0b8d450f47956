"""Read files and folders into passages."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...engine.support.values import clean_text
from ...engine.wording import Code, Sentence
from .kinds import (
    DOCUMENT_SUFFIXES,
    SUFFIXES,
    TEXT_SUFFIXES,
    check_file,
    read_bytes,
    read_stream,
    read_string_as,
)
from .passages import PASSAGE_LENGTH, Passage, Size, Unreadable

__all__ = [
    "DOCUMENT_SUFFIXES",
    "PASSAGE_LENGTH",
    "SUFFIXES",
    "TEXT_SUFFIXES",
    "Passage",
    "Size",
    "Unreadable",
    "as_name",
    "check_file",
    "find_files",
    "naming",
    "read_bytes",
    "read_file",
    "read_stream",
    "read_string_as",
]

Warn = Callable[[str], None]


def find_files(
    paths: Iterable[Path], suffixes: Iterable[str]
) -> tuple[dict[str, Path], list[Path]]:
    """Return the files to read, by source name, and those of a folder that lack the `suffixes`.

    A name is relative to the folder that was given, so moving the folder changes nothing.
    """
    files: dict[str, Path] = {}
    skipped = []
    for given in paths:
        is_folder = given.is_dir()
        for path in _walk(given) if is_folder else [given]:
            if is_folder and path.suffix.lower() not in suffixes:
                skipped.append(path)
                continue
            name = as_name(path.relative_to(given).as_posix() if is_folder else path.name)
            if (other := files.setdefault(name, path)).resolve() != path.resolve():
                raise Unreadable(
                    f"{other} and {path} would both be the source {name!r}. "
                    "Give the folder that holds both, or rename one."
                )
    return files, skipped


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise Unreadable(f"{error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        # "~$" begins the lock file of a document that is open in Office.
        yield from (Path(parent, n) for n in sorted(names) if not n.startswith((".", "~$")))


def read_file(
    path: Path,
    size: Size,
    *,
    encoding: str | None = None,
    header_line: int | None = None,
    warn: Warn = lambda message: None,
) -> list[Passage]:
    """Read a file into passages, or raise Unreadable with the file's name and the cause."""

    def warn_by_name(text: Sentence) -> None:
        if text.code is Code.FILE_NOT_UNICODE:
            warn(
                f"{path} was read as {text.params['encoding']}, not Unicode. Check its accents "
                "with --dry-run -v 2. If they are wrong, save it as UTF-8 or name its encoding "
                "with --encoding."
            )
        else:
            warn(f"{path}: {text}")

    with naming(path):
        check_file(path.name, path.stat().st_size)
        return read_bytes(
            path.name,
            path.read_bytes(),
            size,
            encoding=encoding,
            header_line=header_line,
            warn=warn_by_name,
        )


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Put the file's name before the cause of a failure to read it."""
    try:
        yield
    except OSError as error:
        raise Unreadable(f"{file}: {error.strerror or error}.") from None
    except Unreadable as error:
        raise Unreadable(f"{file}: {error}") from None


def as_name(text: str) -> str:
    """Spell a document's name in one way, whatever the system and the locale that gave it."""
    with suppress(UnicodeError):  # Under LC_ALL=C, a file's name comes as escaped bytes.
        text = text.encode(errors="surrogateescape").decode()
    return unicodedata.normalize("NFC", clean_text(text))
