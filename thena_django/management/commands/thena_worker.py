import asyncio
import gc
import signal
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError, connections

from ...engine.definition.registry import find_workflow, registry
from ...engine.errors import UnknownWorkflow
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
        names: Any = {"nargs": "+", "action": "extend", "type": _names, "metavar": "NAME"}
        parser.add_argument("--workflows", help="claim only these workflows' runs", **names)
        parser.add_argument("--exclude", help="claim none of these workflows' runs", **names)

    def check_migrations(self) -> None:
        with suppress(OperationalError):  # The worker waits for a database that is away.
            super().check_migrations()

    def handle(self, *args: Any, max_runs: int | None, **options: Any) -> None:
        if max_runs is not None and max_runs < 1:
            raise CommandError("--max-runs must be at least 1.")
        only, excluded = (_known(options.get(flag)) for flag in ("workflows", "exclude"))
        if (only or excluded) and not set(only or registry) - excluded:
            raise CommandError("--workflows and --exclude leave no workflow to serve.")

        def serves(name: str) -> bool:
            return name not in excluded and (not only or name in only)

        connections.close_all()  # The checks opened one that nothing here will use again.
        # What is loaded by now stays, and searching it for garbage took a tenth of a run's time.
        load_sdk("openai")
        gc.freeze()
        asyncio.run(self._work(max_runs, serves))

    async def _work(self, max_runs: int | None, serves: Callable[[str], bool]) -> None:
        worker = Worker(capacity=max_runs, serves=serves, owns_process=True)
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, worker.drain)
        self.stdout.write(
            f"Worker {worker.name} serves: {', '.join(worker.workflows) or 'nothing'}"
        )
        self.stdout.flush()
        await serve(worker)
        if worker.fault:
            raise CommandError(worker.fault)


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _known(given: list[Any] | None) -> set[str]:
    # `call_command` passes its arguments on unparsed.
    listed = [given] if isinstance(given, str) else given or []
    names = {name for each in listed for name in (_names(each) if isinstance(each, str) else each)}
    try:
        return {find_workflow(name).name for name in names}
    except UnknownWorkflow as error:
        raise CommandError(str(error)) from None
