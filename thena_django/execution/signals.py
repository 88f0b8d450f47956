"""Django signals. Each is sent once the change is stored, with `Run` as the sender."""

import logging
from functools import partial
from uuid import UUID

from django.db import transaction
from django.dispatch import Signal

from ..engine.support.secrets import locate_error
from ..models import Approval, Run
from ..runtime.bridge import call_site_code
from .host import get_run_scope

logger = logging.getLogger("thena_django")

#: Arguments: `run`. Sent once, and again only after a retry.
run_started = Signal()
#: Arguments: `run`. Sent for every way of ending.
run_finished = Signal()
#: Arguments: `run`, and the `reply` that it had for the contact when it left the line to wait.
run_waiting = Signal()
#: Arguments: `run` and `approval`.
approval_requested = Signal()
#: Arguments: `run` and `approval`. Nobody decided in time.
approval_expired = Signal()


def send_on_commit(signal: Signal, run_id: UUID, call_ids: tuple[str, ...]) -> None:
    if signal.has_listeners(Run):
        send = partial(send_for_run, signal, run_id, call_ids)
        transaction.on_commit(lambda: call_site_code(send), robust=True)


def send_for_run(
    signal: Signal, run_id: UUID, call_ids: tuple[str, ...] = (), **arguments: object
) -> None:
    """Call the receivers with the run's ambient values. An error is logged, and changes nothing."""
    try:
        if (run := Run.objects.select_related("user").filter(pk=run_id).first()) is None:
            return
        with run.ambient(), get_run_scope()():
            if call_ids:
                for approval in Approval.objects.filter(run=run, call_id__in=call_ids):
                    signal.send_robust(Run, run=run, approval=approval)
            else:
                signal.send_robust(Run, run=run, **arguments)
    except Exception as error:
        extra = {"run_id": str(run_id)}
        logger.error("A signal could not be sent: %s", locate_error(error), extra=extra)
