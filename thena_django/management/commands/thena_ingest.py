from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ...conf import get_settings
from ...engine.errors import InvalidInput, ProviderError
from ...memory.documents import passage_size
from ...memory.embed import get_embedding
from ...memory.index.backend import get_backend
from ...memory.ingest import (
    Difference,
    Files,
    compare,
    files_missing_from,
    ingest,
    reembed,
    uploaded_names,
)
from ...memory.readers import (
    DOCUMENT_SUFFIXES,
    PASSAGE_LENGTH,
    SUFFIXES,
    TEXT_SUFFIXES,
    Size,
    Unreadable,
    find_files,
    read_file,
)
from ...memory.scope import MemoryScope
from .thena_reembed import show_progress

MIN_LENGTH = 100


class Command(BaseCommand):
    help = (
        "Read Markdown, text, CSV, JSON Lines, PDF, Word, Excel and HTML files into a dataset. A "
        "second run changes only what changed. If any file cannot be read, nothing is changed."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("dataset", metavar="DATASET")
        add("paths", nargs="+", type=Path, metavar="PATH", help="a file, or a folder to search")
        add("--tenant", default="")
        add("--documents", action="store_true", help="read a folder's PDF, DOCX, XLSX and HTML too")
        add("--prune", action="store_true", help="delete the entries of files not given this time")
        add("--keep-edits", action="store_true", help="keep what staff corrected or uploaded")
        add("--dry-run", action="store_true", help="change nothing; -v 2 shows new entries")
        add("--max-length", type=int, help=f"characters in an entry (default {PASSAGE_LENGTH})")
        add("--encoding", help="for files that are not Unicode or Windows-1252")
        add("--header-line", type=int, metavar="N", help="the line of each CSV file's header")

    def handle(self, *args: Any, prune: bool, dry_run: bool, **options: Any) -> None:
        self.verbosity = options["verbosity"]
        try:
            scope = MemoryScope(tenant=options["tenant"], dataset=options["dataset"])
            files = self._read(options)
        except InvalidInput as error:
            raise CommandError(f"{error}\nThe dataset was not changed.") from None
        if keep_edits := options["keep_edits"]:
            files = self._without_uploads(scope, files)
        applied = (compare if dry_run else ingest)(scope, files, prune=prune, keep_edits=keep_edits)
        for name, difference in applied.items():
            self._report(name, difference)
        if not prune and (kept := files_missing_from(scope, files)):
            self._say(f"Kept from earlier runs (--prune deletes them): {', '.join(kept)}")
        outcome = "Dry run for" if dry_run else "Dataset"
        self._say(f"{outcome} {scope.dataset!r}: {_counts(*applied.values())}.")
        if not dry_run:
            self._embed(scope)
            get_backend().catch_up(scope)

    def _read(self, options: dict[str, Any]) -> Files:
        size, encoding, header_line = _reading_options(options)
        suffixes = SUFFIXES if options["documents"] else TEXT_SUFFIXES
        paths, skipped = find_files(map(Path, options["paths"]), suffixes)
        for path in skipped:
            is_document = path.suffix.lower() in DOCUMENT_SUFFIXES
            cause = "--documents reads it" if is_document else "not a kind of file that can be read"
            self._say(f"Skipped {path}: {cause}.")
        if not paths:
            raise InvalidInput(f"There is no file of these kinds: {', '.join(suffixes)}.")
        files, problems = {}, []
        for number, (name, path) in enumerate(paths.items(), 1):
            self._say(f"Reading {name} ({number} of {len(paths)})")
            try:
                files[name] = read_file(
                    path, size, encoding=encoding, header_line=header_line, warn=self._warn
                )
            except Unreadable as error:
                problems.append(str(error))
        if problems:
            raise Unreadable("\n".join(problems))
        return files

    def _without_uploads(self, scope: MemoryScope, files: Files) -> Files:
        uploaded = uploaded_names(scope)
        for name in sorted(uploaded & files.keys()):
            self._warn(f"Skipped {name}: staff uploaded their own in the admin.")
        return {name: each for name, each in files.items() if name not in uploaded}

    def _report(self, name: str, difference: Difference) -> None:
        self._say(f"{name}: {_counts(difference)}")
        for each in difference.conflicts:
            passage: Any = each.original or each.incoming
            start = " ".join(passage["text"].split())[:60]
            self._warn(
                f"Conflict in {name}: the file changed a passage that staff corrected ({start!r}). "
                "The correction stands. Settle it on the document's page in the admin."
            )
        for passage in difference.added if self.verbosity > 1 else ():
            self._say("  + " + passage.text.replace("\n", "\n    "))

    def _embed(self, scope: MemoryScope) -> None:
        if (embedding := get_embedding()) is None:
            return
        try:
            show_progress(reembed(embedding, scope.entries()), self._say)
        except ProviderError as error:
            self.stderr.write(
                f"{error}\nThe entries are stored, and found by keyword. "
                "Run `manage.py thena_reembed` when the embedder is back."
            )

    def _warn(self, message: str) -> None:
        self.stderr.write(message, self.style.WARNING)

    def _say(self, line: str) -> None:
        if self.verbosity:
            # A console that cannot show a name or an entry must not stop the command.
            encoding = getattr(self.stdout, "encoding", None) or "utf-8"
            self.stdout.write(line.encode(encoding, "backslashreplace").decode(encoding))
            self.stdout.flush()


def _reading_options(options: dict[str, Any]) -> tuple[Size, str | None, int | None]:
    limit = get_settings().MAX_MEMORY_ENTRY_LENGTH
    length, encoding, line = (options[name] for name in ("max_length", "encoding", "header_line"))
    if length is not None and not MIN_LENGTH <= length <= limit:
        raise InvalidInput(
            f"--max-length must be from {MIN_LENGTH} to {limit} (MAX_MEMORY_ENTRY_LENGTH)."
        )
    if line is not None and line < 1:
        raise InvalidInput("--header-line counts from 1.")
    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise InvalidInput(f"No encoding is named {encoding!r}. Try cp850 or mac_roman.") from None
    return Size(length) if length else passage_size(), encoding, line


def _counts(*differences: Difference) -> str:
    added = sum(len(each.added) for each in differences)
    removed = sum(len(each.removed_ids) for each in differences)
    unchanged = sum(each.unchanged for each in differences)
    kept = sum(len(each.corrections) for each in differences)
    counts = f"{added:,} added, {removed:,} removed, {unchanged:,} unchanged"
    return f"{counts}, {kept:,} kept as corrected" if kept else counts
