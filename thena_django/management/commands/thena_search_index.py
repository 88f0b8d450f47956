import time
from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError
from django.db import connection

from ...engine.errors import ProviderError
from ...memory.embed import get_embedding
from ...memory.index.postgres import queue, schema
from ...memory.index.postgres.upkeep import is_chosen
from .thena_reembed import REPORT_SECONDS


class Command(BaseCommand):
    help = (
        "Bring the index of PostgresSearch up to date: index the queued entries, and build the "
        "HNSW index for the embedder's vectors. It can be interrupted and run again."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        only_one = parser.add_mutually_exclusive_group()
        only_one.add_argument("--rebuild", action="store_true", help="start from nothing")
        only_one.add_argument(
            "--drop", action="store_true", help="remove it, after changing to another back end"
        )

    def handle(self, *args: Any, rebuild: bool, drop: bool, **options: Any) -> None:
        if drop:
            return self._drop()
        if not is_chosen():
            raise CommandError(
                "Only 'thena_django.memory.PostgresSearch' has an index in the database, and "
                "THENA['SEARCH']['BACKEND'] is another."
            )
        embedding = get_embedding()
        try:
            schema.set_up(with_vectors=bool(embedding), anew=rebuild)
            self._index()
            if embedding:  # Only an answer tells the vectors' size.
                self._build_graph(len(embedding.of_texts(["size"])[0].vector) // 4)
        except ImproperlyConfigured as error:
            raise CommandError(error) from None
        except ProviderError as error:
            raise CommandError(f"{error}\nThe work so far is kept. Run it again.") from None

    def _drop(self) -> None:
        if is_chosen():
            raise CommandError("Searches need the index. Change THENA['SEARCH'] first.")
        if connection.vendor == "postgresql":
            schema.drop()
        self.stdout.write("The database has no search index now.")

    def _index(self) -> None:
        done, reported_at = 0, time.monotonic()
        for done in queue.index_all():
            if time.monotonic() - reported_at > REPORT_SECONDS:
                self.stdout.write(f"Indexing: {done:,}")
                reported_at = time.monotonic()
        self.stdout.write(f"Entries indexed: {done:,}.")

    def _build_graph(self, dimensions: int) -> None:
        if dimensions > schema.MAX_INDEXED_DIMENSIONS:
            self.stdout.write(
                f"pgvector indexes up to {schema.MAX_INDEXED_DIMENSIONS:,} dimensions, and these "
                f"vectors have {dimensions:,}. Every search will compare them all."
            )
        elif not schema.has_graph(dimensions):
            self.stdout.write(f"Building the HNSW index for {dimensions:,} dimensions.")
            schema.build_graph(dimensions)
