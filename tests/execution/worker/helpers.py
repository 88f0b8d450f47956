from django.db import transaction

from tests.support.waiting import eventually
from tests.support.workers import WorkerThread, expire_leases
from thena_django import start
from thena_django.execution.worker import maintenance
from thena_django.execution.worker.claim import claim_runs
from thena_django.models import Run
from thena_django.testing import run_queued

#: Seconds. No lease runs out and no heartbeat comes unless the test brings it about.
LONG = 600


def crash_at(gate, *, once=lambda: True, **options):
    """Start "desk", kill its worker at the gate, and have another finish it."""
    with WorkerThread() as first:
        handle = start("desk", "Oi", **options)
        gate.wait()
        eventually(once)
        first.crash()
    gate.open()
    run_queued()
    return handle


def claim(worker):
    """The next run, claimed for a worker that does nothing with it."""
    (claimed,) = claim_runs(1, worker, LONG)
    return claimed.run


def take_back():
    """Recover the one running run, as if its lease had run out."""
    with transaction.atomic():  # Or a write of its holder's could renew the lease in between.
        expire_leases(Run.objects.get(status="running").worker)
        maintenance.recover_runs(LONG)


def take_over(worker="other"):
    with transaction.atomic():  # Or a live worker could claim it first.
        take_back()
        return claim(worker)


def everything_stored():
    run = Run.objects.get()
    return Run.objects.values().get(), list(run.messages.values()), list(run.steps.values())
