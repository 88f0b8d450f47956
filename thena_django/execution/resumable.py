"""Finds, before a deploy, the runs that this code could not go on with."""

from collections.abc import Iterator
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from ..engine.definition.registry import find_workflow
from ..engine.errors import ThenaError
from ..engine.interpreter.resume.restore import check_resumable
from ..engine.support.secrets import locate_error
from ..models.run import Run


class Unresumable(NamedTuple):
    id: UUID
    workflow: str
    status: str
    reason: str


def find_unresumable(runs: QuerySet[Run]) -> Iterator[Unresumable]:
    """Try to restore each of `runs`, newest first. Nothing is written, and no step is run."""
    # Only columns of the first release: this code's migrations may not have been applied yet.
    rows = runs.order_by("-pk").values_list("pk", "workflow", "status", "position", "data")
    for pk, workflow, status, position, data in rows.iterator(chunk_size=500):
        try:
            check_resumable(find_workflow(workflow), position, data)
        except ThenaError as error:
            yield Unresumable(pk, workflow, status, str(error))
        except Exception as error:  # Such as from a validator. Its text may quote the data.
            yield Unresumable(pk, workflow, status, f"Restoring it raised {locate_error(error)}.")
