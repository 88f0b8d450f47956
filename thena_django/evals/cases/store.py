"""Stores imported cases, so that a file can be imported again."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from django.db.models.fields.json import KT

from ...db.transactions import writes
from ...execution.replay_data.capture import digest_of
from ...execution.retention.delete import delete_cases
from ...models import EvalCase
from .files import as_line

#: What says which turn of which conversation a case is.
_TURN = ("workflow", "tenant", "session_id", "phone_number", "message", "history")


@dataclass(frozen=True)
class Imported:
    """Counts of a file's cases."""

    added: int
    same: int
    #: Those that are stored otherwise: either the file's or the stored one was edited.
    edited: int


@dataclass(frozen=True)
class _Digests:
    name: str
    turn: str
    recording: str
    expectations: str


#: The ways to know a case again, the surest first.
_WAYS = (
    attrgetter("name", "recording", "expectations"),
    attrgetter("recording", "expectations"),
    attrgetter("name", "turn"),
)


@writes
def store_cases(cases: Sequence[EvalCase], *, replace: bool = False) -> Imported:
    """Save the cases that are new and, with `replace`, those that differ from the stored ones."""
    known = {case.pk: _digests_of(case) for case in _with_the_same_messages(cases)}
    given = list(map(_digests_of, cases))
    partners = _pair(given, known)
    new = [case for place, case in enumerate(cases) if place not in partners]
    edited = {pk: cases[place] for place, pk in partners.items() if known[pk] != given[place]}
    EvalCase.objects.bulk_create(new, batch_size=100)
    if replace:
        _replace(edited)
    return Imported(len(new), len(partners) - len(edited), len(edited))


def _with_the_same_messages(cases: Sequence[EvalCase]) -> Iterable[EvalCase]:
    stored = EvalCase.objects.filter(workflow__in={case.workflow for case in cases})
    messages = {case.recording["message"] for case in cases}
    rows = stored.values_list("pk", KT("recording__message"))
    return stored.in_bulk([pk for pk, message in rows if message in messages]).values()


def _digests_of(case: EvalCase) -> _Digests:
    line = as_line(case)
    name, expectations = line.pop("name"), line.pop("expectations")
    line.pop("approximations", None)  # An import adds one if it cannot give the case its user.
    turn = [line.get(key) for key in _TURN]
    return _Digests(name, digest_of(turn), digest_of(line), digest_of(expectations))


def _pair(given: Sequence[_Digests], known: dict[int, _Digests]) -> dict[int, int]:
    """Return, by a given case's place, the id of the stored one. Each is paired once."""
    partners: dict[int, int] = {}
    for way in _WAYS:
        free: defaultdict[object, deque[int]] = defaultdict(deque)
        for pk in sorted(known.keys() - set(partners.values())):
            free[way(known[pk])].append(pk)
        for place, digests in enumerate(given):
            if place not in partners and (alike := free[way(digests)]):
                partners[place] = alike.popleft()
    return partners


def _replace(cases: dict[int, EvalCase]) -> None:
    """With new rows, as the results of earlier replays say nothing of the edited cases."""
    stored = EvalCase.objects.filter(pk__in=cases)
    for old in stored.order_by("pk").select_for_update(no_key=True):
        case = cases[old.pk]
        # It keeps what `erase`, pruning and the access policy know it by.
        case.run_id, case.created_at = old.run_id, old.created_at
        case.user_id = case.user_id or old.user_id
        if _digests_of(case).recording == _digests_of(old).recording:
            case.recording = old.recording  # The file has its secrets masked.
        case.save()
    delete_cases(stored)
