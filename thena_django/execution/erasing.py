"""`erase`: delete all that is stored about a person."""

from typing import Any

from django.db.models import Q, QuerySet

from ..engine.errors import InvalidInput
from ..models import Conversation, Run
from ..models.contact import is_same_phone, phone_key
from ..models.transactions import writes
from .database import database_call
from .deleting import Deleted, delete_conversations, delete_runs
from .request import clean_identifier


@writes
def erase(
    *,
    session_id: str | None = None,
    phone_number: str | None = None,
    user: Any = None,
    tenant: str | None = None,
) -> Deleted:
    """Delete the conversations and runs that match any of the first three, and all they hold.

    Scheduled runs go too, and a run in flight is cut and can write nothing more. `tenant` narrows
    the search; without it, every tenant is searched. Returns the number of rows, by model.
    """
    if not (session_id or phone_number or user):
        raise InvalidInput("erase() needs a session_id, a phone_number or a user.")
    if phone_number and not phone_key(phone_number):
        raise InvalidInput("phone_number has no digits.")
    within = Q() if tenant is None else Q(tenant=clean_identifier(tenant))
    runs = Run.objects.filter(within)
    runs = runs.filter(_is_about(runs, None, phone_number, user))
    conversations = Conversation.objects.filter(within)
    # A conversation keeps only its latest phone and user; its runs remember the earlier ones.
    conversations = conversations.filter(
        _is_about(conversations, session_id, phone_number, user)
        | Q(pk__in=list(runs.exclude(conversation=None).values_list("conversation", flat=True)))
    )
    return delete_conversations(conversations) + delete_runs(runs)


async def aerase(
    *,
    session_id: str | None = None,
    phone_number: str | None = None,
    user: Any = None,
    tenant: str | None = None,
) -> Deleted:
    """The async twin of `erase`."""
    return await database_call(
        erase, session_id=session_id, phone_number=phone_number, user=user, tenant=tenant
    )


def _is_about(rows: QuerySet[Any], session_id: str | None, phone: str | None, user: Any) -> Q:
    matches = Q(pk__in=[])
    if session_id:
        matches |= Q(session_id=clean_identifier(session_id))
    if user:
        matches |= Q(user=user)
    if phone:
        alike = rows.filter(phone_key=phone_key(phone))
        spellings = alike.values_list("phone_number", flat=True).distinct()
        same = [spelling for spelling in spellings if is_same_phone(spelling, phone)]
        matches |= Q(phone_key=phone_key(phone), phone_number__in=same)
    return matches
