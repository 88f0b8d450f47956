"""The contact's message in a run or a test case, and what was said just before it."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.http import HttpRequest

from ...models import EvalCase, Message, Run
from ...models.access import is_restricted, visible_to

EARLIER_MESSAGES = 4


@dataclass(frozen=True)
class Excerpt:
    message: str = ""
    #: The role and the text of each, oldest first.
    earlier: tuple[tuple[str, str], ...] = ()


def excerpts_of_cases(
    request: HttpRequest, cases: Collection[EvalCase], limit: int = EARLIER_MESSAGES
) -> dict[int, Excerpt]:
    if _may_see_history(request):
        rows = EvalCase.objects.filter(pk__in=[case.pk for case in cases])
        hidden = set(with_hidden_history(request, rows).values_list("pk", flat=True))
    else:
        hidden = {case.pk for case in cases if case.session_id}
    excerpts = {}
    for case in cases:
        history = () if case.pk in hidden else case.recording.get("history", ())
        said = [(each["role"], each.get("content", "")) for each in history]
        shown = [(role, text) for role, text in said if text and role in ("user", "assistant")]
        excerpts[case.pk] = Excerpt(case.recording["message"], tuple(shown[-limit:]))
    return excerpts


def with_hidden_history(request: HttpRequest, cases: QuerySet[EvalCase]) -> QuerySet[EvalCase]:
    """Return the cases whose run came after a message that the access policy hides."""
    if not is_restricted(request.user):
        return cases.none()
    is_visible = Exists(visible_to(request.user, Message.objects.filter(pk=OuterRef("pk"))))
    earlier = Message.objects.filter(
        conversation=OuterRef("run__conversation"), exchange__lt=OuterRef("run__exchange")
    )
    return cases.filter(Exists(earlier.exclude(is_visible)))


def excerpts_of_runs(request: HttpRequest, run_ids: Collection[UUID]) -> dict[UUID, Excerpt]:
    """Read them all in two queries."""
    own = Message.objects.filter(run=OuterRef("pk"), role="user").order_by("sequence")
    earlier = (
        Message.objects.for_contact()
        .filter(conversation=OuterRef("conversation"), exchange__lt=OuterRef("exchange"))
        .filter(is_partial=False)
        .exclude(run=OuterRef("pk"))
        .order_by("-exchange", "-sequence")
    )
    # A subquery for each place stops early in its index. A window would read whole conversations.
    places = range(EARLIER_MESSAGES if _may_see_history(request) else 0)
    columns = [own.values("pk")[:1], *(earlier.values("pk")[n : n + 1] for n in reversed(places))]
    rows = list(Run.objects.filter(pk__in=run_ids).values_list("pk", *map(Subquery, columns)))
    wanted = Message.objects.filter(pk__in=[pk for row in rows for pk in row[1:] if pk])
    found = visible_to(request.user, wanted).values_list("pk", "role", "content")
    said = {pk: (role, text) for pk, role, text in found}
    return {
        run_id: Excerpt(
            said[first][1] if first in said else "", tuple(said[pk] for pk in before if pk in said)
        )
        for run_id, first, *before in rows
    }


def _may_see_history(request: HttpRequest) -> bool:
    return request.user.has_perm("thena_django.view_conversation")
