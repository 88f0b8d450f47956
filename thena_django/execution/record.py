"""The parts of a run's record that its journal cannot write: retries, crashes and late results."""

import asyncio
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.db.models import F

from ..db.transactions import writes
from ..engine.interpreter.unbegun import never_began
from ..engine.state.host import Offload
from ..engine.support.secrets import locate_error
from ..models import FailedAttempt, Message, Run, Status, Step
from ..outbox import confirmations
from ..runtime.bridge import call_unawaited

logger = logging.getLogger("thena_django")


def keep_failure(run: Run) -> None:
    """Keep the error of a failed run, before a retry clears it."""
    FailedAttempt.objects.create(
        run=run,
        ended_at=run.finished_at or run.created_at,
        elapsed=run.elapsed,
        worker=run.worker,
        error=run.error,
        coded_error=run.coded_reason,
        traceback=run.traceback,
    )


def keep_crashes(runs: Sequence[Run], lease: float) -> None:
    """Record that these runs' workers died, before their expired leases are cleared."""
    if not runs:
        return
    FailedAttempt.objects.bulk_create(
        FailedAttempt(
            run=run,
            is_crash=True,
            ended_at=_last_sign_of_life(run, lease),
            elapsed=run.elapsed,
            worker=run.worker,
        )
        for run in runs
    )
    at_work = Step.objects.filter(run__in=runs, status=Step.Status.RUNNING, halted_at=None)
    steps = list(at_work.only("run_id", "kind", "path", "status", "halted_at"))
    for run in runs:
        halt_steps(run, [step for step in steps if step.run_id == run.pk], lease)
    Step.objects.bulk_update(steps, ["outcome", "halted_at"], batch_size=200)


def halt_steps(run: Run, steps: Iterable[Step], lease: float) -> None:
    """Mark, without saving, the steps that were at work when the run's worker died."""
    root = json.loads(run.position)["root"] if run.position else {}
    for step in steps:
        if step.status == Step.Status.RUNNING and not step.halted_at:
            can_act = step.kind in (Step.Kind.TOOL, Step.Kind.FUNCTION)
            is_unbegun = can_act and bool(root) and never_began(root, step.path)
            step.outcome = Step.Outcome.NOT_MADE if is_unbegun else Step.Outcome.CRASHED
            step.halted_at = _last_sign_of_life(run, lease)


def _last_sign_of_life(run: Run, lease: float) -> datetime:
    """Return when its lease was last renewed, which stands for the time of death."""
    began = run.started_at or run.created_at
    if run.lease_expires_at is None:
        return began
    return max(run.lease_expires_at - timedelta(seconds=lease), began)


def store_late_result(
    run_id: str, number: int, result: dict[str, Any], callers_thread: Offload | None = None
) -> None:
    """Have a cut step's result stored, without waiting for that."""
    _store_soon(run_id, partial(_store, run_id, number, result), callers_thread)


def store_late_confirmation(
    run_id: str, place: str, text: str, callers_thread: Offload | None = None
) -> None:
    """Have the confirmation of a tool that outlasted its attempt stored, and sent if it is due."""
    _store_soon(run_id, partial(_store_confirmation, run_id, place, text), callers_thread)


def _store_soon(run_id: str, write: Callable[[], None], callers_thread: Offload | None) -> None:
    """In a caller's transaction only the caller's thread can see the run."""
    store = partial(_store_or_log, run_id, write)
    if callers_thread is None:
        call_unawaited(store)
    elif _is_on_a_loop():
        callers_thread(store)
    else:
        store()


def _store_or_log(run_id: str, write: Callable[[], None]) -> None:
    try:
        write()
    except Exception as error:
        text = "A late result of run %s could not be stored: %s"
        logger.warning(text, run_id, locate_error(error), extra={"run_id": run_id})


@writes
def _store(run_id: str, number: int, result: dict[str, Any]) -> None:
    # Only updates, so that nothing of a run that was erased meanwhile comes back. It is not fenced:
    # what a tool did is true whoever has the run now.
    if Run.objects.filter(pk=run_id).update(revision=F("revision") + 1):
        Step.objects.filter(run_id=run_id, number=number).update(late_result=result)


@writes
def _store_confirmation(run_id: str, place: str, text: str) -> None:
    # With the run's lock: either it has ended, or whoever ends it will find this.
    same = Run.objects.filter(pk=run_id)
    if (run := same.select_for_update(no_key=True).first()) is None:
        return
    columns: dict[str, Any] = {
        "role": Message.Role.ASSISTANT,
        "content": text,
        "is_confirmation": True,
    }
    columns |= {"conversation_id": run.conversation_id, "is_internal": True, "is_hidden": True}
    exchange = run.exchange or run.left_exchange or None
    run.messages.get_or_create(sequence=place, defaults=columns | {"exchange": exchange})
    if run.is_finished or run.status == Status.WAITING:
        dues = confirmations.take_due([run], said={})
        confirmations.deliver(dues, as_reply=run.is_finished)
    same.update(revision=F("revision") + 1)


def _is_on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
