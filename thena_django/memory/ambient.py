"""`remember`, `recall` and `forget`: memory in the ambient tenant and session."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ..engine.errors import InvalidInput
from ..engine.replaying import refuse_in_replay
from ..engine.state.scope import current_scope
from ..engine.state.unanswered import note_unanswered
from ..models import MemoryEntry, MissingAnswer, Run
from ..runtime.asgiref_internals import is_called_from_sync
from ..runtime.bridge import database_call
from .entries import Expiry, add_entry, delete_entries, delete_former_versions, read_id, read_string
from .former_facts import that_once_said
from .index.ranking import Hit
from .rows.hits import search
from .scope import MemoryScope

T = TypeVar("T")

#: A step is stored whole with every change, so one that searches in a loop keeps its last.
MAX_SEARCHES = 20
_appending = threading.Lock()


def remember(
    text: str,
    key: str | None = None,
    *,
    expires: Expiry = None,
    source: str = "",
    dataset: str | None = None,
) -> MemoryEntry:
    """Store a fact that the conversation's later runs see. A `key` replaces the earlier fact.

    `expires` is a moment or a timedelta. With `dataset`, the whole tenant shares the entry.
    """
    refuse_in_replay("remember()")
    return add_entry(MemoryScope.current(dataset), text, key, source=source, expires=expires)


def recall(query: str, limit: int = 5, *, dataset: str | None = None) -> list[Hit]:
    """Search the conversation's facts, or the tenant's `dataset`. The best come first."""
    scope = MemoryScope.current(dataset)
    hits = search(scope, query, limit)
    record(scope, query, hits)
    if scope.dataset and query.strip() and not hits:
        note_unanswered(MissingAnswer.Cause.NOT_FOUND.value, query, scope.dataset)
    return hits


def forget(
    key: str | None = None,
    *,
    text: str | None = None,
    id: int | None = None,
    everything: bool = False,
    dataset: str | None = None,
) -> int:
    """Delete by `key`, by exact `text`, by `id`, or `everything`. Returns how many went."""
    refuse_in_replay("forget()")
    scope = MemoryScope.current(dataset)
    if [key is not None, text is not None, id is not None, everything].count(True) != 1:
        raise InvalidInput("forget() takes one of: a key, text=, id= or everything=True.")
    entries = scope.entries()
    if key is not None:
        # An empty key is no key: it must not match every entry that has none.
        entries = entries.filter(key=read_string("key", key)).exclude(key="")
    elif text is not None:
        text = read_string("text", text)
        if not scope.dataset and (replaced := that_once_said(entries, text)):
            delete_former_versions(replaced)
        entries = entries.filter(text=text)
    elif id is not None:
        entries = entries.filter(pk=read_id(id))
    return delete_entries(scope, entries)


async def aremember(
    text: str,
    key: str | None = None,
    *,
    expires: Expiry = None,
    source: str = "",
    dataset: str | None = None,
) -> MemoryEntry:
    """The async twin of `remember`."""
    call = partial(remember, text, key, expires=expires, source=source, dataset=dataset)
    return await _on_a_thread(call)


async def arecall(query: str, limit: int = 5, *, dataset: str | None = None) -> list[Hit]:
    """The async twin of `recall`."""
    return await _on_a_thread(partial(recall, query, limit, dataset=dataset))


async def aforget(
    key: str | None = None,
    *,
    text: str | None = None,
    id: int | None = None,
    everything: bool = False,
    dataset: str | None = None,
) -> int:
    """The async twin of `forget`."""
    call = partial(forget, key, text=text, id=id, everything=everything, dataset=dataset)
    return await _on_a_thread(call)


async def _on_a_thread(function: Callable[[], T]) -> T:
    # Beneath sync code there may be a transaction to join, and its thread may be the pool's last.
    running = current_scope.get()
    if running is None or is_called_from_sync():
        return await database_call(function)
    return await running.run.host.offload_work(function)


def record(scope: MemoryScope, query: str, hits: list[Hit]) -> None:
    running = current_scope.get()
    if running is None or (node := running.node) is None:
        return
    found = [
        {"id": hit.id, "text": hit.text, "source": hit.source, "score": round(hit.score, 3)}
        for hit in hits
    ]
    latest = {"query": query, "dataset": scope.dataset, "hits": found}
    with _appending:
        node.meta({"recalled": [*node.record.meta.get("recalled", ()), latest][-MAX_SEARCHES:]})


def recalled_by(run: Run) -> list[dict[str, Any]]:
    """Return the run's searches, as {step, query, dataset, hits: [{id, text, source, score}]}."""
    steps = run.steps.filter(meta__has_key="recalled").order_by("number")
    return [
        {"step": number} | each
        for number, meta in steps.values_list("number", "meta")
        if isinstance(meta["recalled"], list)  # The author's own `ctx.meta` may use the name.
        for each in meta["recalled"]
        if isinstance(each, dict)
    ]
