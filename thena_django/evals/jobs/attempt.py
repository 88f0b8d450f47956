"""One attempt at a result: replay it, compare it and score it."""

import asyncio
import logging
from asyncio import FIRST_COMPLETED
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ...conf.functions import get_mask
from ...db.errors import is_transient
from ...engine.state.abort_signal import AbortSignal
from ...engine.state.run import Control
from ...engine.support.secrets import locate_error, summarise_error
from ...engine.support.values import to_json
from ...engine.wording import Code, text_of
from ...ledger.ceilings import is_sites_reason
from ...models import ReplayResult
from ...runtime.bridge import call_on
from ...runtime.pools import replay_pool
from ..cases.score import Score
from ..cases.scoring import score
from ..replay.compare import differences
from ..replay.errors import CannotReplay, CeilingReached, ProviderUnavailable
from ..replay.execute import replay_once
from ..replay.load import recording_of
from ..replay.recording import Behaviour, Change, Difference, Recording, as_json, from_json
from .queue import Claim, Report

logger = logging.getLogger("thena_django")

Rank = ReplayResult.Rank

#: A hook that never returns must not keep one of the few places for ever.
MAX_MINUTES = 15
#: How long a replay that was cut gets to clean up, and to say what it spent.
GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class _Task:
    recording: Recording
    change: Change
    expectations: Sequence[Any]


async def attempt(claim: Claim, cut: AbortSignal, report: Report) -> None:
    """Fill in `report`. If it is cut, the report has only what was spent."""
    work = asyncio.ensure_future(_fill_in(claim, cut, report))
    was_cut = asyncio.ensure_future(cut.wait())
    try:
        either = [work, was_cut]
        done, _ = await asyncio.wait(either, timeout=MAX_MINUTES * 60, return_when=FIRST_COMPLETED)
        if not done:
            cut.trigger()
        await asyncio.wait([work], timeout=GRACE_SECONDS)
        if work.done():
            work.result()
    finally:
        was_cut.cancel()
        work.cancel()  # A scorer, for one, knows nothing of the signal.
    if not (done or report.columns):
        report.skip(Code.RESULT_TIMED_OUT(minutes=MAX_MINUTES))


async def _fill_in(claim: Claim, cut: AbortSignal, report: Report) -> None:
    try:
        if task := await call_on(replay_pool, _load, claim):
            await _replay_and_score(task, cut, report)
    except CannotReplay as error:
        report.skip(text_of(error))
    except CeilingReached as error:
        report.skip(error.reason)
        report.stop_reason = error.reason if is_sites_reason(error.reason) else ""
    except ProviderUnavailable as error:
        report.outage = error.down
    except Exception as error:
        logger.warning("Result %s of a replay failed: %s", claim.result_id, locate_error(error))
        if not is_transient(error):  # Otherwise it goes back to the queue.
            report.skip(Code.RESULT_ERROR(error=summarise_error(error, get_mask())))


def _load(claim: Claim) -> _Task | None:
    if (result := claim.row.select_related("replay", "run", "case").first()) is None:
        return None
    change = from_json(Change, result.replay.change)
    if case := result.case:
        return _Task(from_json(Recording, case.recording), change, case.expectations)
    return _Task(recording_of(result.run), change, ()) if result.run else None


async def _replay_and_score(task: _Task, cut: AbortSignal, report: Report) -> None:
    recording, charge = task.recording, report.charge
    scores: list[Score] = []
    with _control_under(cut) as control:
        new = await replay_once(recording, task.change, control=control, on_charges=charge)
    if task.expectations and not cut.aborted:
        with _control_under(cut) as control:
            scoring = score(task.expectations, recording, new, control=control, on_charges=charge)
            scores = (await scoring).scores
    if not cut.aborted:
        report.columns = await call_on(replay_pool, _columns_of, recording, new, scores)


@contextmanager
def _control_under(cut: AbortSignal) -> Iterator[Control]:
    # With a signal of its own: a workflow that aborts itself has a result, and was not cut.
    control = Control()
    with cut.watch(control.signal.trigger):
        yield control


def _columns_of(recording: Recording, new: Behaviour, scores: list[Score]) -> dict[str, Any]:
    found = differences(recording.original, new)
    has_passed = all(each.passed for each in scores) if scores else None
    # A model's text may have characters that a JSON column refuses.
    columns: dict[str, Any] = to_json(
        {
            "old": as_json(recording.original),
            "new": as_json(new),
            "differences": list(map(as_json, found)),
            "scores": list(map(as_json, scores)),
            "approximations": list(dict.fromkeys(recording.approximations)),
        }
    )
    rank = Rank.FAILURE if has_passed is False else _rank(found, recording.original, new)
    return columns | {"status": ReplayResult.Status.DONE, "rank": rank, "has_passed": has_passed}


def _rank(found: list[Difference], old: Behaviour, new: Behaviour) -> Rank:
    kinds = {each.kind for each in found}
    if new.status not in (old.status, "completed"):
        return Rank.FAILURE
    if kinds - {"status", "answer"}:
        return Rank.CALLS
    return Rank.ANSWER if kinds else Rank.NOTHING
