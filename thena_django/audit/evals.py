"""What staff do to replays and test cases, each with its log entry, as in `actions`."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from ..db.transactions import writes
from ..evals.cases.files import write_cases
from ..evals.cases.keep import keep_case
from ..evals.cases.store import Imported, store_cases
from ..evals.jobs.control import abort_replay
from ..evals.jobs.start import start_replay
from ..execution.transitions import lock_run
from ..models import EvalCase, Replay, ReplayResult, Run
from . import log


@writes
def start(by: Any, **options: Any) -> Replay:
    replay = start_replay(user=by, **options)
    log.addition(by, replay)
    return replay


@writes
def abort(by: Any, replay: Replay) -> bool:
    if is_done := bool(abort_replay(replay)):
        log.change(by, replay, _("Abort"))
    return is_done


@writes
def mark(by: Any, result: ReplayResult, verdict: str) -> bool:
    """Set a result's verdict, or clear it with ""."""
    others = ReplayResult.objects.filter(pk=result.pk).exclude(verdict=verdict)
    if is_done := bool(others.update(verdict=verdict, marked_by=by if verdict else None)):
        label = ReplayResult.Verdict(verdict).label if verdict else _("Not marked")
        log.change(by, result.replay, _("Mark result %s") % result.pk, str(label))
    return is_done


@writes
def keep(by: Any, run: Run, expectations: list[dict[str, Any]] | None = None) -> bool:
    """Keep a run as a test case. With no `expectations`, it expects what the run did."""
    # The lock makes a second click wait, and then find the first one's case.
    if lock_run(run.pk).cases.exists():
        return False
    case = keep_case(run)
    if expectations is not None:
        EvalCase.objects.filter(pk=case.pk).update(expectations=expectations)
    log.addition(by, case)
    return True


@writes
def edit_case(by: Any, case: EvalCase, **changes: Any) -> bool:
    """Edit a test case. False means that it has changed or gone since it was read."""
    same = EvalCase.objects.filter(pk=case.pk)
    stored = same.select_for_update(no_key=True).values_list("name", "expectations").first()
    if is_done := stored == (case.name, case.expectations):
        same.update(**changes)
        log.edit(by, case, list(changes))
    return is_done


@writes
def import_cases(by: Any, cases: Sequence[EvalCase]) -> Imported:
    """Store the cases that are new."""
    if (imported := store_cases(cases)).added:
        log.unnamed_change(by, EvalCase, _("Test cases: %s") % imported.added, _("Import"))
    return imported


def export_cases(by: Any, cases: QuerySet[EvalCase]) -> Iterator[str]:
    writes(log.unnamed_change)(by, EvalCase, _("Test cases: %s") % cases.count(), _("Export"))
    return write_cases(cases.order_by("pk").iterator(100))
