"""The check of stored runs against this code. It runs with `--database`, and in `migrate`."""

from collections import defaultdict
from collections.abc import Sequence

from django.core.checks import CheckMessage
from django.db import DEFAULT_DB_ALIAS, connections

from ..execution import queue
from ..execution.resumable import find_unresumable
from ..models.run import Run
from .messages import report

_SHOWN_IDS = 5


def check_runs(databases: Sequence[str] | None = None, **kwargs: object) -> list[CheckMessage]:
    if DEFAULT_DB_ALIAS not in (databases or ()):
        return []
    if Run._meta.db_table not in connections[DEFAULT_DB_ALIAS].introspection.table_names():
        return []
    groups = defaultdict(list)
    for run in find_unresumable(queue.unfinished()):
        groups[run.workflow, run.reason].append(run.id.hex[-8:])
    return [_report(workflow, reason, ids) for (workflow, reason), ids in groups.items()]


def _report(workflow: str, reason: str, ids: list[str]) -> CheckMessage:
    runs = "1 unfinished run" if len(ids) == 1 else f"{len(ids):,} unfinished runs"
    shown = ", ".join(ids[:_SHOWN_IDS]) + (", ..." if len(ids) > _SHOWN_IDS else "")
    return report(
        "W033",
        f"This code could not resume {runs} of {workflow!r} ({shown}). {reason}",
        "List them with `manage.py thena_runs check`. Let them end first, or keep the old "
        "workflow and register the new one under another name.",
    )
