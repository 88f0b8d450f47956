from argparse import ArgumentParser
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db.models import Q, QuerySet
from django.utils import timezone

from ...execution.files.remove import remove_unused
from ...execution.replay_data.prune import prune_replay_data
from ...execution.retention.delete import (
    delete_cases,
    delete_conversations,
    delete_loose_rows,
    delete_replays,
    delete_runs,
    idle_conversations,
    in_sessions_of,
    old_cases,
    old_loose_rows,
    old_replays,
    old_runs,
)
from ...ledger.compaction import compact
from ...models import EvalCase

MAX_DAYS = 100_000


class Command(BaseCommand):
    help = (
        "Delete the runs that ended more than N days ago, with their messages, steps and test "
        "cases, the replays as old, and then the conversations that have been idle as long and "
        "hold nothing else."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--days", type=int, required=True, metavar="N")
        parser.add_argument("--dry-run", action="store_true", help="count, and delete nothing")
        parser.add_argument("--batch-size", type=int, default=500, help="rows in a transaction")
        parser.add_argument(
            "--keep-cases", action="store_true", help="spare test cases; erase still finds them"
        )

    def handle(self, *args: Any, days: int, dry_run: bool, batch_size: int, **options: Any) -> None:
        if not 0 <= days <= MAX_DAYS:
            raise CommandError(f"--days must be from 0 to {MAX_DAYS}, not {days}.")
        if batch_size < 1:
            raise CommandError("--batch-size must be at least 1.")
        before = timezone.now() - timedelta(days=days)
        keep_cases = options["keep_cases"]
        runs, conversations = old_runs(before), idle_conversations(before, keep_cases=keep_cases)
        cases = EvalCase.objects.none() if keep_cases else old_cases(before)
        if dry_run:
            for rows in old_loose_rows(before):
                if count := rows.count():
                    self.stdout.write(
                        f"{rows.model._meta.verbose_name_plural} of no run: {count:,}"
                    )
            if not keep_cases:
                cases |= EvalCase.objects.filter(Q(run__in=runs) | in_sessions_of(conversations))
            for rows in (old_replays(before), cases):
                if count := rows.count():
                    self.stdout.write(f"{rows.model._meta.verbose_name_plural}: {count:,}")
            self.stdout.write(
                f"Would delete {runs.count():,} runs and {conversations.count():,} conversations."
            )
            return
        # A few at a time, as each may have thousands of results.
        self._delete(old_replays(before), delete_replays, max(1, batch_size // 100))
        self._delete(cases, delete_cases, batch_size)
        run_count = self._delete(runs, partial(delete_runs, keep_cases=keep_cases), batch_size)
        for rows in old_loose_rows(before):
            self._delete(rows, delete_loose_rows, batch_size)
        conversation_count = self._delete(conversations, delete_conversations, batch_size)
        prune_replay_data(before)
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
