"""What is done to the workers, their servers and their model."""

import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from django.db.models import QuerySet

from thena_django.models import Run

from .fleet import Fleet, Process
from .model import FlakyModel
from .servers import PostgreSQL, Redis
from .sizes import Size
from .workload import Workload, finished_count, patiently

RESTART_SECONDS = 2
#: Hung tools come in waves, so that they pile up in one worker.
HUNG_AT_ONCE = 120


class Stuck(Exception):
    """The time allowed is over."""


class Faults:
    def __init__(self, fleet: Fleet, workload: Workload, model: FlakyModel, seed: int) -> None:
        self.done: Counter[str] = Counter()
        self._fleet, self._workload, self._model = fleet, workload, model
        self._random = random.Random(seed)
        self._deadline = time.monotonic() + workload.size.allowed_seconds

    def inflict(self, size: Size, postgresql: PostgreSQL, redis: Redis) -> None:
        """Spread the faults, in a seeded order, over the first four fifths of the runs."""
        send = self._workload.send_apart
        plan: list[Callable[[], object]] = [self._kill] * size.kills
        plan += [partial(self._restart, server) for server in (postgresql, redis)]
        plan += [self._workload.send_poison] * size.poison
        plan += [partial(send, "blocking", 1)] * size.blocking
        waves = range(0, size.hung, HUNG_AT_ONCE)
        plan += [partial(send, "hung", min(HUNG_AT_ONCE, size.hung - sent)) for sent in waves]
        plan.append(partial(self._take_the_model_down, size.outage_seconds))
        self._random.shuffle(plan)
        plan.insert(len(plan) // 4, self._freeze)
        for number, fault in enumerate(plan, 1):
            count = size.runs * 0.8 * number / len(plan)
            self._workload.allowance = int(count + min(3 * size.conversations, size.runs * 0.2))
            self.wait_until(lambda: finished_count() >= count)  # noqa: B023
            fault()

    def wait_for_the_end(self) -> None:
        self._workload.allowance = self._workload.size.runs
        unfinished = Run.objects.filter(finished_at=None)
        self.wait_until(lambda: self._workload.is_sent and not patiently(unfinished.exists))

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if time.monotonic() > self._deadline:
                raise Stuck
            time.sleep(0.1)

    def _kill(self, worker: Process | None = None) -> None:
        worker = worker or self._busy_worker(at_least=1)
        worker.kill()
        self.wait_until(lambda: worker not in self._fleet.workers)
        self.done["runs that a killed worker held"] += patiently(_held_by(worker).count)

    def _freeze(self) -> None:
        worker = self._busy_worker(at_least=8)
        worker.send_signal(signal.SIGSTOP)
        time.sleep(0.05)  # For a commit that it had already sent.
        held = patiently(lambda: list(_held_by(worker).values_list("pk", flat=True)))
        left = Run.objects.filter(pk__in=held, finished_at=None)
        self.wait_until(lambda: not patiently(left.exists))
        worker.send_signal(signal.SIGCONT)
        self.done["runs taken from a frozen worker"] += len(held)
        time.sleep(RESTART_SECONDS)  # So that the next kill does not spare us what it does now.

    def _restart(self, server: PostgreSQL | Redis) -> None:
        server.kill()
        time.sleep(RESTART_SECONDS)
        server.start()
        self.done[f"{type(server).__name__} restarts"] += 1

    def _take_the_model_down(self, seconds: int) -> None:
        self._model.is_down = True
        self._workload.send_apart("chat", 20)
        time.sleep(seconds / 2)
        self._kill(self._random.choice(self._fleet.workers))
        time.sleep(seconds / 2)
        parked = Run.objects.filter(finished_at=None, parked_at__isnull=False)
        self.done["runs parked in the model's outage"] = patiently(parked.count)
        self._model.is_down = False

    def _busy_worker(self, at_least: int) -> Process:
        def busy() -> list[Process]:
            workers = self._fleet.workers
            return [each for each in workers if patiently(_held_by(each).count) >= at_least]

        found: list[Process] = []
        unfinished = Run.objects.filter(finished_at=None)

        def is_idle() -> bool:
            return not (self._workload.has_more or patiently(unfinished.exists))

        self.wait_until(lambda: found.extend(busy()) or found or is_idle())
        return self._random.choice(found or self._fleet.workers)


def _held_by(worker: Process) -> QuerySet[Run]:
    return Run.objects.filter(
        status="running", finished_at=None, worker__contains=f":{worker.pid}:"
    )
