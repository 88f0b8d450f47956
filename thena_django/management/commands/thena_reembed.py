import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ...engine.errors import ProviderError
from ...memory.embed import get_embedding
from ...memory.ingest import EMBED_BATCH, reembed
from ...models import MemoryEntry

REPORT_SECONDS = 2


class Command(BaseCommand):
    help = (
        "Give a vector to each memory entry that has none from the configured embedder: after a "
        "change of model, or an outage. It can be interrupted and run again."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tenant", help="only this tenant's entries")
        parser.add_argument("--dataset", help="only this dataset's entries")
        parser.add_argument("--all", action="store_true", help="also those that seem up to date")
        parser.add_argument("--batch-size", type=int, default=EMBED_BATCH, help="texts per call")

    def handle(self, *args: Any, batch_size: int, **options: Any) -> None:
        if (embedding := get_embedding()) is None:
            raise CommandError("There is no embedder. Set THENA['EMBEDDER'].")
        if not 1 <= batch_size <= 900:
            raise CommandError(f"--batch-size must be from 1 to 900, not {batch_size}.")
        only = {name: options[name] for name in ("tenant", "dataset") if options[name] is not None}
        entries = MemoryEntry.objects.lasting().filter(**only)
        try:
            steps = reembed(embedding, entries, force=options["all"], batch=batch_size)
            show_progress(steps, self.stdout.write)
        except ProviderError as error:
            raise CommandError(f"{error}\nThe work so far is kept. Run it again.") from None


def show_progress(steps: Iterable[tuple[int, int]], say: Callable[[str], None]) -> None:
    done, reported_at = 0, time.monotonic()
    for done, total in steps:
        if time.monotonic() - reported_at > REPORT_SECONDS:
            say(f"Embedding: {done:,} of {total:,}")
            reported_at = time.monotonic()
    say(f"Entries embedded: {done:,}.")
