"""Read files and folders into passages."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ...engine.support.values import clean_text
from .json_lines import read_json_lines
from .passages import Passage, Unreadable
from .prose import read_markdown, read_text
from .tables import read_csv
from .text import decode

__all__ = ["PASSAGE_LENGTH", "SUFFIXES", "Passage", "Unreadable", "find_files", "read_file"]

PASSAGE_LENGTH = 800
MAX_FILE_BYTES = 100 * 1024 * 1024
_TABLES = (".csv", ".tsv")
_READERS = {
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".txt": read_text,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
}
SUFFIXES = (*_READERS, *_TABLES)


def find_files(paths: Iterable[Path]) -> tuple[dict[str, Path], list[Path]]:
    """Return the files to read, by source name, and those skipped for their kind.

    A name is relative to the folder that was given, so moving the folder changes nothing.
    """
    files: dict[str, Path] = {}
    skipped = []
    for given in paths:
        is_folder = given.is_dir()
        for path in _walk(given) if is_folder else [given]:
            if is_folder and path.suffix.lower() not in SUFFIXES:
                skipped.append(path)
                continue
            name = path.relative_to(given).as_posix() if is_folder else path.name
            name = unicodedata.normalize("NFC", clean_text(name))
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
    length: int = PASSAGE_LENGTH,
    *,
    encoding: str | None = None,
    header_line: int | None = None,
    warn: Callable[[str], None] = lambda message: None,
) -> list[Passage]:
    """Read a file into passages, or raise Unreadable with the file's name and the cause."""
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Unreadable(f"It is larger than {MAX_FILE_BYTES >> 20} MB. Split it.")
        if suffix not in SUFFIXES:
            raise Unreadable(f"Only these kinds of file can be read: {', '.join(SUFFIXES)}.")
        text, encoding = decode(path.read_bytes(), encoding)
        if not encoding.startswith("utf"):
            warn(
                f"{path} was read as {encoding}, not Unicode. Check its accents with --dry-run "
                "-v 2. If they are wrong, save it as UTF-8 or name its encoding with --encoding."
            )
        if suffix in _TABLES:
            passages = read_csv(text, length, header_line)
        else:
            passages = _READERS[suffix](text, length)
        if not passages:  # More often a failed export than a wish to delete what it held.
            raise Unreadable("It has no entries. To drop its old ones, remove it and use --prune.")
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror}.") from None
    except Unreadable as error:
        raise Unreadable(f"{path}: {error}") from None
    return list(dict.fromkeys(passages))
