"""Results as a queue: claims under a lease, and the fenced writes that end them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from ...conf import get_settings
from ...db.clock import database_now
from ...db.compiled import compiled_query
from ...db.transactions import release_locks_if_frozen, writes
from ...engine.errors import ProviderDown
from ...engine.llm.cost import Charge
from ...engine.support.values import clean_text
from ...engine.wording import Code, with_code
from ...ledger.writer import amounts_of
from ...models import Replay, ReplayResult
from .control import complete_if_done, end_early, lock_replay

Status = ReplayResult.Status

#: After the first it runs alone, so the second is its own doing. Each costs live runs a lease.
MAX_CRASHES = 2
#: How long a replay waits for a provider that is down.
OUTAGE_MINUTES = 10
#: Probes are a quarter of the outage's age apart, within these bounds.
MIN_PROBE_SECONDS, MAX_PROBE_SECONDS = 1, 30


@dataclass(frozen=True)
class Claim:
    """A worker's right to one result."""

    replay_id: int
    result_id: int
    epoch: int
    #: A worker was lost while on it.
    is_suspect: bool = False

    @property
    def row(self) -> QuerySet[ReplayResult]:
        """The result, or nothing once it was taken over, aborted or erased."""
        same = ReplayResult.objects.filter(pk=self.result_id, epoch=self.epoch)
        return same.filter(status=Status.RUNNING)


@dataclass
class Report:
    """What an attempt at a result came to."""

    #: Those of a result that has ended. With none, it goes back to the queue.
    columns: dict[str, Any] = field(default_factory=dict)
    cost_usd: Decimal = Decimal(0)
    #: The model of each call whose cost is unknown.
    unpriced: list[str] = field(default_factory=list)
    outage: ProviderDown | None = None
    #: Why no other result of the replay could do better.
    stop_reason: str = ""
    #: `settle` has been given it, and may have committed.
    was_sent: bool = False

    def charge(self, charges: Sequence[Charge]) -> None:
        for charge in charges:
            amounts = amounts_of(charge)
            self.cost_usd += amounts.cost_usd
            self.unpriced += [charge.model] * amounts.unpriced_calls

    def skip(self, problem: str) -> None:
        self.columns = with_code("problem", problem) | {"status": Status.SKIPPED}


def has_replays() -> bool:
    return bool(_first_unfinished())


@compiled_query
def _first_unfinished() -> Any:
    return Replay.objects.filter(finished_at=None).values("id")[:1]


@writes
def claim(limit: int, workflows: Collection[str], *, is_idle: bool) -> list[Claim]:
    """Take up to `limit` results, one from each replay in turn.

    A suspect is taken alone, and only by a worker that has no other result: one that `is_idle`.
    """
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    is_due = Q(probe_at=None) | Q(probe_at__lte=database_now())
    due = Replay.objects.filter(is_due, finished_at=None).defer("change")
    in_turn = due.order_by(F("served_at").asc(nulls_first=True), "pk")
    replays = list(in_turn.select_for_update(skip_locked=True, no_key=True))
    claims: list[Claim] = []
    for replay in replays:
        if suspect := _first_suspect(replay, workflows):
            return [_take(replay, suspect)] if is_idle else []
    while replays and len(claims) < limit:
        replay = replays.pop(0)
        if replay.outage_since and replay.results.filter(status=Status.RUNNING).exists():
            continue  # One result at a time finds out whether the provider is back.
        queued = replay.results.filter(status=Status.QUEUED, workflow__in=workflows)
        if result := queued.order_by("outages", "pk").only("epoch", "crashes", "replay").first():
            claims.append(_take(replay, result))
            replays.append(replay)
        else:
            complete_if_done(replay)  # Its last results may have been erased, or given up.
    return claims


def _first_suspect(replay: Replay, workflows: Collection[str]) -> ReplayResult | None:
    """Return a result whose lease has run out, after giving up those whose last chance it was."""
    lost = replay.results.filter(status=Status.RUNNING, lease_expires_at__lt=database_now())
    for result in lost.order_by("pk").only("epoch", "crashes", "replay", "workflow"):
        result.crashes += 1
        if result.crashes >= MAX_CRASHES:
            problem = with_code("problem", Code.RESULT_CRASHED(count=MAX_CRASHES))
            lost.filter(pk=result.pk).update(status=Status.SKIPPED, **problem)
        elif result.workflow in workflows:
            return result
    return None


def _take(replay: Replay, result: ReplayResult) -> Claim:
    replay.results.filter(pk=result.pk).update(
        status=Status.RUNNING,
        epoch=result.epoch + 1,
        crashes=result.crashes,
        lease_expires_at=database_now(get_settings().LEASE_SECONDS),
    )
    served = {"status": Replay.Status.RUNNING, "served_at": timezone.now()}
    Replay.objects.filter(pk=replay.pk).update(**served)
    return Claim(replay.pk, result.pk, result.epoch + 1, is_suspect=bool(result.crashes))


def find_lost(claims: Collection[Claim]) -> list[Claim]:
    rows = ReplayResult.objects.filter(pk__in=[each.result_id for each in claims])
    held = set(rows.filter(status=Status.RUNNING).values_list("pk", "epoch"))
    return [each for each in claims if (each.result_id, each.epoch) not in held]


def renew(claims: Collection[Claim]) -> None:
    # Each in a transaction of its own, so that it holds no lock while it waits for another.
    for each in claims:
        writes(each.row.update)(lease_expires_at=database_now(get_settings().LEASE_SECONDS))


@writes
def settle(claim: Claim, report: Report) -> None:
    """Store the result if the claim still holds. What it spent counts either way."""
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    if (replay := lock_replay(claim.replay_id)) is None:
        return
    again = {"status": Status.QUEUED, "outages": F("outages") + (1 if report.outage else 0)}
    is_held = claim.row.update(lease_expires_at=None, **report.columns or again)
    if report.was_sent and not is_held:
        return
    report.was_sent = True
    replay.cost_usd += report.cost_usd
    replay.unpriced_calls += len(report.unpriced)
    changed = ["cost_usd", "unpriced_calls"]
    if is_held and replay.outage_since and report.columns.get("status") == Status.DONE:
        vars(replay).update(_NO_OUTAGE)
        changed += _NO_OUTAGE
    replay.save(update_fields=changed)
    if replay.is_finished or complete_if_done(replay):
        return
    if reason := report.stop_reason or _check_ceiling(replay, report):
        end_early(replay, Replay.Status.STOPPED, reason)
    elif report.outage:
        _wait_out(replay, report.outage)


_NO_OUTAGE = {"outage_since": None, "probe_at": None, **with_code("stop_reason", "")}


def _check_ceiling(replay: Replay, report: Report) -> str:
    if replay.max_cost_usd is None:
        return ""
    if report.unpriced:
        return Code.REPLAY_NEEDS_PRICE(model=report.unpriced[0])
    if replay.cost_usd >= replay.max_cost_usd:
        return Code.REPLAY_CEILING_REACHED(limit=f"{replay.max_cost_usd.normalize():f}")
    return ""


def _wait_out(replay: Replay, outage: ProviderDown) -> None:
    same = Replay.objects.filter(pk=replay.pk)
    now = same.annotate(now=database_now()).values_list("now", flat=True).get()
    model = clean_text(outage.model)
    since, patience = replay.outage_since or now, OUTAGE_MINUTES * 60
    if (age := (now - since).total_seconds()) >= patience:
        reason = Code.REPLAY_WAITED_TOO_LONG(model=model, minutes=OUTAGE_MINUTES)
        end_early(replay, Replay.Status.STOPPED, reason)
        return
    pause = max(outage.retry_after or 0, min(max(age / 4, MIN_PROBE_SECONDS), MAX_PROBE_SECONDS))
    same.update(
        outage_since=since,
        probe_at=now + timedelta(seconds=min(pause, patience)),
        **with_code("stop_reason", Code.REPLAY_WAITS(model=model)),
    )
