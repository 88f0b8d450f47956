import time
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ...engine.errors import did_you_mean
from ...memory.index.backend import get_backend
from ...memory.rows.declaration import Declaration, declarations
from ...memory.rows.indexing import cause_of
from ...memory.rows.reconcile import drop, reconcile, undeclared
from .thena_reembed import REPORT_SECONDS

_CHANGES = ("added", "updated", "removed", "unchanged")


class Command(BaseCommand):
    help = (
        "Index the rows of searchable models that differ from what is indexed: at first, and after "
        "bulk updates. It needs no worker, and can be interrupted and run again."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("datasets", nargs="*", metavar="DATASET", help="the default is all")
        add("--force", action="store_true", help="also read and split what seems unchanged")
        add("--prune", action="store_true", help="delete the rows of declarations that are gone")
        add("--dry-run", action="store_true", help="only count")

    def handle(self, *args: Any, datasets: list[str], **options: Any) -> None:
        self.verbosity = options["verbosity"]
        declared, gone = declarations(), undeclared()
        known = sorted({dataset for dataset, _ in (*declared, *gone)})
        for name in datasets:
            if name not in known:
                raise CommandError(
                    f"No searchable model has the dataset {name!r}. {did_you_mean(name, known)}"
                )
        if not known:
            self._say(
                "No model is searchable. Declare one with @searchable, in an app's agents.py."
            )
        failed = []
        for (dataset, _), declaration in sorted(declared.items()):
            if dataset in (datasets or known):
                try:
                    self._reconcile(declaration, options["force"], options["dry_run"])
                except Exception as error:  # The site's queryset may raise anything.
                    if options["traceback"]:
                        raise
                    failed.append(f"{declaration} was not finished. {cause_of(error)}")
        for dataset, name in gone:
            if dataset in (datasets or known):
                self._prune(dataset, name, options["prune"] and not options["dry_run"])
        if not options["dry_run"]:
            get_backend().catch_up()
        if failed:
            raise CommandError("\n".join(failed))

    def _reconcile(self, declaration: Declaration, force: bool, dry_run: bool) -> None:
        label, reported_at = f"{declaration.name} in {declaration.dataset!r}", time.monotonic()
        for progress in reconcile(declaration, force=force, dry_run=dry_run):
            for problem in progress.problems:
                self.stderr.write(problem, self.style.WARNING)
            if time.monotonic() - reported_at > REPORT_SECONDS:
                self._say(f"{label}: {progress.counts.total():,} of {progress.total:,}")
                reported_at = time.monotonic()
        counts = ", ".join(f"{progress.counts[each]:,} {each}" for each in _CHANGES)
        self._say(f"{'Dry run for ' if dry_run else ''}{label}: {counts}.")

    def _prune(self, dataset: str, name: str, deletes: bool) -> None:
        if deletes:
            drop(dataset, name)
        outcome = "Its rows were deleted." if deletes else "No search finds it; --prune deletes it."
        self._say(f"{name} in {dataset!r} is no longer declared. {outcome}")

    def _say(self, line: str) -> None:
        if self.verbosity:
            self.stdout.write(line)
            self.stdout.flush()
