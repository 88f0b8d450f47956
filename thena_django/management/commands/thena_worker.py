import asyncio
import gc
import signal
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError, connections

from ...engine.definition.registry import registry
from ...execution.worker.consumer import serve
from ...execution.worker.worker import Worker
from ...providers.transport.connection import load_sdk


class Command(BaseCommand):
    help = (
        "Execute queued runs. SIGTERM or Ctrl-C lets turns finish and hands the runs back; "
        "a second one cuts the turns."
    )
    requires_migrations_checks = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--max-runs", type=int, metavar="N", help="in place of THENA['MAX_CONCURRENT_RUNS']"
        )

    def check_migrations(self) -> None:
        with suppress(OperationalError):  # The worker waits for a database that is away.
            super().check_migrations()

    def handle(self, *args: Any, max_runs: int | None, **options: Any) -> None:
        if max_runs is not None and max_runs < 1:
            raise CommandError("--max-runs must be at least 1.")
        connections.close_all()  # The checks opened one that nothing here will use again.
        # What is loaded by now stays, and searching it for garbage took a tenth of a run's time.
        load_sdk("openai")
        gc.freeze()
        asyncio.run(self._work(max_runs))

    async def _work(self, max_runs: int | None) -> None:
        worker = Worker(capacity=max_runs)
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, worker.drain)
        self.stdout.write(
            f"Worker {worker.name} serves: {', '.join(sorted(registry)) or 'nothing'}"
        )
        self.stdout.flush()
        await serve(worker)
