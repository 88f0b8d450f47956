from argparse import ArgumentParser
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db.models import QuerySet
from django.utils import timezone

from ...execution.files.remove import remove_unused
from ...execution.retention.delete import (
    delete_conversations,
    delete_loose_rows,
    delete_runs,
    idle_conversations,
    old_loose_rows,
    old_runs,
)
from ...ledger.compaction import compact

MAX_DAYS = 100_000


class Command(BaseCommand):
    help = (
        "Delete the runs that ended more than N days ago, with their messages and steps, and "
        "then the conversations that have been idle as long and hold nothing else."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--days", type=int, required=True, metavar="N")
        parser.add_argument("--dry-run", action="store_true", help="count, and delete nothing")
        parser.add_argument("--batch-size", type=int, default=500, help="rows in a transaction")

    def handle(self, *args: Any, days: int, dry_run: bool, batch_size: int, **options: Any) -> None:
        if not 0 <= days <= MAX_DAYS:
            raise CommandError(f"--days must be from 0 to {MAX_DAYS}, not {days}.")
        if batch_size < 1:
            raise CommandError("--batch-size must be at least 1.")
        before = timezone.now() - timedelta(days=days)
        runs, conversations = old_runs(before), idle_conversations(before)
        if dry_run:
            for rows in old_loose_rows(before):
                if count := rows.count():
                    self.stdout.write(
                        f"{rows.model._meta.verbose_name_plural} of no run: {count:,}"
                    )
            self.stdout.write(
                f"Would delete {runs.count():,} runs and {conversations.count():,} conversations."
            )
            return
        run_count = self._delete(runs, delete_runs, batch_size)
        for rows in old_loose_rows(before):
            self._delete(rows, delete_loose_rows, batch_size)
        conversation_count = self._delete(conversations, delete_conversations, batch_size)
        while remove_unused():  # What a crash or a storage that was down left behind.
            pass
        while compact():  # For a site that has no worker to do it.
            pass
        self.stdout.write(f"Deleted {run_count:,} runs and {conversation_count:,} conversations.")

    def _delete(self, rows: QuerySet[Any], delete: Callable[[Any], Any], batch_size: int) -> int:
        total, done, meta = rows.count(), 0, rows.model._meta
        while ids := list(rows.values_list("pk", flat=True)[:batch_size]):
            done += delete(rows.filter(pk__in=ids))[meta.label]
            self.stdout.write(f"{meta.verbose_name_plural}: {done:,} of {total:,}")
        return done
