"""What a run recalled, kept in the `meta` of the step that searched."""

import threading
from typing import Any

from ..engine.state.scope import current_scope
from ..models import Run
from .index.ranking import Hit
from .scope import MemoryScope

#: A step is stored whole with every change, so one that searches in a loop keeps its last.
MAX_SEARCHES = 20
_appending = threading.Lock()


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
    """The run's searches, as {step, query, dataset, hits: [{id, text, source, score}]}."""
    steps = run.steps.filter(meta__has_key="recalled").order_by("number")
    return [
        {"step": number} | each
        for number, meta in steps.values_list("number", "meta")
        if isinstance(meta["recalled"], list)  # The author's own `ctx.meta` may use the name.
        for each in meta["recalled"]
        if isinstance(each, dict)
    ]
