"""One attempt at a result: replay it, compare it and score it."""

import asyncio
import logging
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
from ..cases.judge import JUDGE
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


@dataclass(frozen=True)
class _Task:
    recording: Recording
    change: Change
    expectations: Sequence[Any]


async def attempt(claim: Claim, cut: AbortSignal, report: Report) -> None:
    """Fill in `report`. If it is cut, the report has only what was spent."""
    timed_out = Code.RESULT_TIMED_OUT(minutes=MAX_MINUTES)
    timer = asyncio.get_running_loop().call_later(MAX_MINUTES * 60, cut.trigger, timed_out)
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
        if not is_transient(error):
            report.skip(Code.RESULT_ERROR(error=summarise_error(error, get_mask())))
    finally:
        timer.cancel()
    if cut.reason is timed_out:
        report.skip(timed_out)


def _load(claim: Claim) -> _Task | None:
    if (result := claim.row.select_related("replay", "run", "case").first()) is None:
        return None
    change = from_json(Change, result.replay.change)
    if case := result.case:
        return _Task(from_json(Recording, case.recording), change, case.expectations)
    return result.run and _Task(recording_of(result.run), change, ())


async def _replay_and_score(task: _Task, cut: AbortSignal, report: Report) -> None:
    with _control_under(cut) as control:
        new = await replay_once(
            task.recording, task.change, control=control, on_charges=report.charge
        )
    scores: list[Score] = []
    if task.expectations and not cut.aborted:
        with _control_under(cut) as control:
            scored = await score(task.expectations, task.recording, new, control=control)
        report.cost_usd += scored.cost_usd
        report.unpriced += [] if scored.is_cost_whole else [JUDGE]
        scores = scored.scores
    if not cut.aborted:
        report.columns = await call_on(replay_pool, _columns_of, task.recording, new, scores)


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
