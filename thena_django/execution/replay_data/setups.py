"""Stores the setups that runs name, once their end is committed and apart from the journal."""

import logging
from collections.abc import Sequence
from functools import partial

from django.db import Error

from ...db.transactions import give_up_waiting, writes
from ...engine.state.host import Offload
from ...engine.support.secrets import locate_error
from ...models import Run, RunSetup
from ...runtime.batcher import Batcher
from ...runtime.pools import setup_pool

logger = logging.getLogger("thena_django")


async def store_setup(setup: RunSetup, callers_thread: Offload | None) -> None:
    """If this fails, replays are approximate until another run with the same setup stores it."""
    try:
        if callers_thread:
            await callers_thread(partial(_store_missing, [setup], may_wait=True))
        else:
            await _store_together(setup)
    except Error as error:
        text, extra = "A run's setup could not be stored: %s", {"run_id": str(setup.run_id)}
        logger.warning(text, locate_error(error), extra=extra)


def _store_missing(setups: Sequence[RunSetup], *, may_wait: bool = False) -> list[None]:
    known = RunSetup.objects.filter(pk__in={each.pk for each in setups})
    stored = set(known.values_list("pk", flat=True))
    if missing := [each for each in setups if each.pk not in stored]:
        _insert(missing, may_wait)
    return [None] * len(setups)


@writes
def _insert(setups: Sequence[RunSetup], may_wait: bool) -> None:
    if not may_wait:  # An inline run may be storing the same one, in its caller's long transaction.
        give_up_waiting()
    # A run that is gone, or locked, may be one that is being erased.
    runs = Run.objects.filter(pk__in=[each.run_id for each in setups])
    kept = set(runs.select_for_update(skip_locked=True, no_key=True).values_list("pk", flat=True))
    rows = sorted((each for each in setups if each.run_id in kept), key=lambda each: each.pk)
    RunSetup.objects.bulk_create(rows, ignore_conflicts=True)


_store_together = Batcher[RunSetup, None](_store_missing, setup_pool)
