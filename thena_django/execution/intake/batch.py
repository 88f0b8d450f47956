"""Reads and stores the runs of a batch."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, cast
from uuid import NAMESPACE_OID, UUID, uuid5

from django.db import IntegrityError

from ...conf import get_settings
from ...engine.errors import IdempotencyConflict, InvalidInput, LimitExceeded
from ...engine.state.transcript import sequence_of
from ...models import Message
from ...models.run import new_run_id
from .enqueue import accept_all
from .request import RunOptions, RunRequest, read_request


def accept_batch(workflow: str, items: Iterable[object], shared: dict[str, Any]) -> UUID:
    """Queue a run for each item, and return the batch's id. A repeat of its key queues nothing."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InvalidInput(
            f"items must be a list of messages or dicts, not {type(items).__name__}."
        )
    limit = get_settings().MAX_BATCH_RUNS
    if len(listed := list(islice(items, limit + 1))) > limit:
        raise LimitExceeded(f"The batch has more than {limit:,} items (MAX_BATCH_RUNS).")
    if not isinstance(key := shared.pop("idempotency_key", None), str | None):
        raise InvalidInput(f"idempotency_key must be a string, not {type(key).__name__}.")
    scoped_key = json.dumps([workflow, str(shared.get("tenant") or ""), key])
    batch_id = uuid5(NAMESPACE_OID, scoped_key) if key else new_run_id()
    requests = [
        replace(_read_item(workflow, item, shared, index), batch_id=batch_id, batch_index=index)
        for index, item in enumerate(listed)
    ]
    try:
        if not (key and _is_repeat(batch_id, requests)):
            accept_all(requests)
    except IntegrityError:
        if not _is_repeat(batch_id, requests):  # The same key, at the same moment.
            raise
    return batch_id


def _read_item(workflow: str, item: object, shared: dict[str, Any], index: int) -> RunRequest:
    given: dict[str, Any] = shared | (
        dict(item) if isinstance(item, Mapping) else {"message": item}
    )
    message, run_at, priority = (given.pop(n, None) for n in ("message", "run_at", "priority"))
    try:
        if given.get("idempotency_key") or given.get("on_busy") == "merge":
            raise InvalidInput(
                "Each item is a run of its own, so it takes neither on_busy='merge' nor an "
                "idempotency_key. Give one key for the whole batch."
            )
        return read_request(workflow, message, cast(RunOptions, given), run_at, priority=priority)
    except (InvalidInput, TypeError) as error:
        raise type(error)(f"Item {index}: {error}") from None


def _is_repeat(batch_id: UUID, requests: list[RunRequest]) -> bool:
    first = Message.objects.filter(run__batch_id=batch_id, sequence=sequence_of(1))
    stored = first.values_list("run__batch_index", "run__tenant", "run__session_id", "content")
    asked = {(r.batch_index, r.tenant, r.session_id, r.message) for r in requests}
    if (found := set(stored)) and found != asked:
        raise IdempotencyConflict("This idempotency key was already used for a different batch.")
    return bool(found)
