"""Three workers, and what is done to them."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from django.db.models import QuerySet

from thena_django.execution.queue import MAX_CRASHES
from thena_django.models import Run

from .servers import PostgreSQL, Redis
from .workload import finished_count, patiently

OUTAGE_SECONDS = 2


class Stuck(Exception):
    """The time allowed is over."""


class Faults:
    def __init__(self, log: Path, seed: int, deadline: float) -> None:
        self.done: Counter[str] = Counter()
        self._log = log
        self._random = random.Random(seed)
        self._deadline = deadline
        self.workers = [self._start_worker() for _ in range(3)]

    def inflict(self, runs: int, kills: int, postgresql: PostgreSQL, redis: Redis) -> None:
        """Spread the faults, in a seeded order, over the first four fifths of the runs."""
        plan: list[Callable[[], None]] = [self._kill] * kills
        plan += [partial(self._restart, server) for server in (postgresql, redis)]
        self._random.shuffle(plan)
        plan.insert(len(plan) // 4, self._freeze)
        for number, fault in enumerate(plan, 1):
            self.wait_for_finished(int(runs * 0.8 * number / len(plan)))
            fault()

    def wait_for_finished(self, count: int) -> None:
        self._wait_until(lambda: finished_count() >= count)

    def close(self) -> None:
        for worker in self.workers:
            self.done["workers that exited by themselves"] += worker.poll() is not None
            worker.kill()
            worker.wait()

    def _kill(self) -> None:
        worker = self._stop_a_busy_worker(at_least=1)
        self.done["workers that exited by themselves"] += worker.poll() is not None
        worker.kill()
        worker.wait()
        self.done["SIGKILLs"] += 1
        self.done["runs that a killed worker held"] += patiently(_held_by(worker).count)
        self.workers[self.workers.index(worker)] = self._start_worker()

    def _freeze(self) -> None:
        worker = self._stop_a_busy_worker(at_least=8)
        held = patiently(lambda: list(_held_by(worker).values_list("pk", flat=True)))
        left = Run.objects.filter(pk__in=held, finished_at=None)
        self._wait_until(lambda: not patiently(left.exists))
        worker.send_signal(signal.SIGCONT)
        self.done["runs taken from a frozen worker"] += len(held)
        time.sleep(OUTAGE_SECONDS)  # So that the next kill does not spare us what it does now.

    def _restart(self, server: PostgreSQL | Redis) -> None:
        server.kill()
        time.sleep(OUTAGE_SECONDS)
        server.start()
        self.done[f"{type(server).__name__} restarts"] += 1

    def _stop_a_busy_worker(self, at_least: int) -> "subprocess.Popen[bytes]":
        """Not one with a run on its last attempt, which is meant to fail if it loses its worker."""
        while True:
            worker = self._busy_worker(at_least)
            worker.send_signal(signal.SIGSTOP)
            time.sleep(0.05)  # For a commit that it had already sent.
            last_attempts = _held_by(worker).filter(claims_since_progress__gte=MAX_CRASHES)
            if not patiently(last_attempts.exists):
                return worker
            worker.send_signal(signal.SIGCONT)
            self.done["faults put off for a run's last attempt"] += 1
            self._wait_until(lambda: not patiently(last_attempts.exists))  # noqa: B023

    def _busy_worker(self, at_least: int) -> "subprocess.Popen[bytes]":
        def busy() -> list["subprocess.Popen[bytes]"]:
            return [each for each in self.workers if patiently(_held_by(each).count) >= at_least]

        found: list[subprocess.Popen[bytes]] = []
        is_over = Run.objects.filter(finished_at=None)
        self._wait_until(lambda: found.extend(busy()) or found or not patiently(is_over.exists))
        return self._random.choice(found or self.workers)

    def _wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if time.monotonic() > self._deadline:
                raise Stuck
            time.sleep(0.1)

    def _start_worker(self) -> "subprocess.Popen[bytes]":
        with self._log.open("ab") as log:
            command = [sys.executable, "-m", "django", "thena_worker", "--skip-checks"]
            return subprocess.Popen(command, stdout=log, stderr=log, env=os.environ)


def _held_by(worker: "subprocess.Popen[bytes]") -> QuerySet[Run]:
    return Run.objects.filter(status="running", worker__contains=f":{worker.pid}:")
