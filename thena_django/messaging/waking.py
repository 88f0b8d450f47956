"""Tells workers that the inbox or the outbox has news."""

from functools import partial

from django.db import transaction

from ..runtime.channel_layer import WAKE
from ..runtime.notify import announce


def wake_workers() -> None:
    """Once the transaction commits. If this is lost, their next poll finds the work."""
    transaction.on_commit(partial(announce, WAKE, {}))
