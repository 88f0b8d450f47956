"""Reads the queues' depths and ages, on the SDK's own thread when it collects metrics.

A worker's poller would fall silent when the workers die, which is when the figures matter.
"""

import logging
from typing import Any

from django.db import Error
from django.db.models import Count, Min, QuerySet
from django.utils import timezone
from opentelemetry.metrics import CallbackOptions, Observation

from ..db.clock import database_now
from ..db.errors import describe_for_log
from ..models import InboundMessage, OutboundMessage, Run, Status
from ..runtime.connections import release_connections

logger = logging.getLogger("thena_django")


def observe_depths(options: CallbackOptions) -> list[Observation]:
    return [Observation(row["depth"], {"thena.queue": name}) for name, row in _read().items()]


def observe_ages(options: CallbackOptions) -> list[Observation]:
    rows, now = _read(), timezone.now()
    ages = {name: (now - (row["since"] or now)).total_seconds() for name, row in rows.items()}
    return [Observation(max(0.0, age), {"thena.queue": name}) for name, age in ages.items()]


def _read() -> dict[str, dict[str, Any]]:
    queued = Run.objects.filter(finished_at=None, status=Status.QUEUED)
    due = queued.filter(parked_at=None, due_at__lte=database_now())
    # A retry moves `due_at`, so what may be retried is aged from its arrival.
    queues: dict[str, tuple[QuerySet[Any], str]] = {
        "runs": (due, "due_at"),
        "parked": (queued.filter(parked_at__isnull=False), "parked_at"),
        "inbox": (InboundMessage.objects.unfinished(), "received_at"),
        "outbox": (OutboundMessage.objects.unfinished(), "created_at"),
    }
    try:
        return {
            name: rows.aggregate(depth=Count("pk"), since=Min(column))
            for name, (rows, column) in queues.items()
        }
    except Error as error:
        logger.warning("The queues were not measured. %s", describe_for_log(error))
        return {}
    finally:
        release_connections()  # No request's end will.
