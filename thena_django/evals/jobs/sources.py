"""The runs and test cases that were chosen for a replay, within its limits."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.db.models import Model, QuerySet

from ...conf import get_settings
from ...engine.errors import InvalidInput, LimitExceeded
from ...engine.wording import Code
from ...models import EvalCase, Run
from ..replay.recording import Change
from ..replay.refusals import check_replayable

MAX_REPEATS = 10


@dataclass(frozen=True)
class Sources:
    """Ids, each once and in the order given."""

    runs: list[Any]
    cases: list[int]


def read_sources(
    runs: Iterable[Run], cases: Iterable[EvalCase], change: Change, repeats: int
) -> Sources:
    """Raise InvalidInput if they are too many, and CannotReplay if a workflow refuses."""
    if type(repeats) is not int or not 1 <= repeats <= MAX_REPEATS:
        raise InvalidInput(Code.REPLAY_BAD_REPEATS(limit=MAX_REPEATS))
    limit = get_settings().MAX_REPLAY_RESULTS
    run_ids, case_ids = _ids(runs, limit + 1), _ids(cases, limit + 1)
    if (len(run_ids) + len(case_ids)) * repeats > limit:
        raise LimitExceeded(Code.REPLAY_TOO_LARGE(limit=limit))
    finished = Run.objects.filter(pk__in=run_ids, finished_at__isnull=False)
    for rows in (finished, EvalCase.objects.filter(pk__in=case_ids)):
        for (workflow,) in rows.order_by("workflow").values_list("workflow").distinct():
            check_replayable(workflow, change)
    return Sources(list(dict.fromkeys(run_ids)), list(dict.fromkeys(case_ids)))


def _ids(rows: Iterable[Model], limit: int) -> list[Any]:
    if isinstance(rows, QuerySet):
        return list(rows.values_list("pk", flat=True)[:limit])
    return [row.pk for row in islice(rows, limit)]
