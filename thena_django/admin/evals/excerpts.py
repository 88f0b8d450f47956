"""The contact's message in a run or a test case, and what was said just before it."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from django.db.models import OuterRef, Subquery
from django.http import HttpRequest

from ...models import EvalCase, Message, Run
from ...models.access import visible_to

EARLIER_MESSAGES = 4


@dataclass(frozen=True)
class Excerpt:
    message: str = ""
    #: The role and the text of each, oldest first.
    earlier: tuple[tuple[str, str], ...] = ()


def excerpt_of_case(request: HttpRequest, case: EvalCase, limit: int = EARLIER_MESSAGES) -> Excerpt:
    history = case.recording.get("history", ())
    if case.session_id and not _may_see_history(request):
        history = ()
    said = [(each["role"], each.get("content", "")) for each in history]
    shown = [(role, text) for role, text in said if text and role in ("user", "assistant")]
    return Excerpt(case.recording["message"], tuple(shown[-limit:]))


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
