"""`erase`: delete all that is stored about a person."""

from collections import Counter
from typing import Any

from django.db.models import Q, QuerySet

from ...db.transactions import writes
from ...engine.errors import InvalidInput
from ...engine.support.values import clean_identifier
from ...models import ContactId, Conversation, InboundMessage, Run
from ...models.contact_columns import canonical_phone, is_same_phone, phone_key
from ...models.contact_id import lock_contact_ids
from ...runtime.bridge import call_on
from ...runtime.pools import upload_pool
from .delete import Deleted, delete_conversations, delete_runs


@writes
def erase(
    *,
    session_id: str | None = None,
    phone_number: str | None = None,
    user: Any = None,
    tenant: str | None = None,
) -> Deleted:
    """Delete the conversations and runs that match any of the first three, and all they hold.

    Scheduled runs, webhook payloads, media and unsent replies go too, and a run in flight is cut
    and can write nothing more. `tenant` narrows the search; without it, every tenant is searched.
    A number that has passed to someone else stands for its present owner alone.
    Returns the number of rows, by model.
    """
    if not (session_id or phone_number or user):
        raise InvalidInput("erase() needs a session_id, a phone_number or a user.")
    if phone_number and not phone_key(phone_number):
        raise InvalidInput("phone_number has no digits.")
    within = Q() if tenant is None else Q(tenant=clean_identifier(tenant))
    lock_contact_ids(wait=True)  # Or a worker could move a message to where we have looked.
    runs, conversations = Run.objects.filter(within), Conversation.objects.filter(within)
    links = _links_of(phone_number, conversations)
    former = _former_owners(links)
    runs = runs.filter(
        _is_about(runs, None, None, user)
        | (_is_about(runs, None, phone_number, None) & ~Q(conversation__in=former))
    )
    has_phone = _is_about(conversations, None, phone_number, None)
    has_phone |= Q(pk__in=[link.conversation_id for link in links])
    # A conversation keeps only its latest phone and user; its runs remember the earlier ones.
    conversations = conversations.filter(
        _is_about(conversations, session_id, None, user)
        | Q(pk__in=list(runs.exclude(conversation=None).values_list("conversation", flat=True)))
        | (has_phone & ~Q(pk__in=former))
    )
    theirs = _with_those_of_the_same_person(conversations)
    strays = _stray_items(within, theirs, phone_number)
    return Counter(strays.delete()[1]) + delete_conversations(theirs) + delete_runs(runs)


async def aerase(
    *,
    session_id: str | None = None,
    phone_number: str | None = None,
    user: Any = None,
    tenant: str | None = None,
) -> Deleted:
    """The async twin of `erase`."""
    return await call_on(
        upload_pool,
        erase,
        session_id=session_id,
        phone_number=phone_number,
        user=user,
        tenant=tenant,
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


def _links_of(phone: str | None, conversations: QuerySet[Conversation]) -> list[ContactId]:
    links = ContactId.objects.filter(kind=ContactId.Kind.PHONE, value=canonical_phone(phone or ""))
    return list(links.filter(conversation__in=conversations))


def _former_owners(links: list[ContactId]) -> QuerySet[Conversation]:
    """If a phone has an owner, the conversations that it may have led to and no longer does."""
    if not (owners := [link.conversation_id for link in links if link.retired_at is None]):
        return Conversation.objects.none()
    is_beside = Q()
    for link in links:
        is_beside |= Q(inbox=link.inbox, business_id=link.business_id)
    others = Conversation.objects.filter(is_beside).exclude(pk__in=owners)
    return others.exclude(continued_in__in=owners)


def _with_those_of_the_same_person(found: QuerySet[Conversation]) -> QuerySet[Conversation]:
    ids = {pk for pair in found.values_list("pk", "continued_in") for pk in pair if pk}
    return Conversation.objects.filter(Q(pk__in=ids) | Q(continued_in__in=ids))


def _stray_items(
    within: Q, conversations: QuerySet[Conversation], phone: str | None
) -> QuerySet[InboundMessage]:
    """The person's inbound items that are in no conversation: new ones, and unreadable ones."""
    strays = InboundMessage.objects.filter(within, conversation=None)
    ids = list(ContactId.objects.filter(conversation__in=conversations))
    numbers = [(each.value, each.retired_at) for each in ids if each.kind == ContactId.Kind.PHONE]
    numbers += [(canonical_phone(phone), None)] if phone else []
    user_ids = {each.value for each in ids if each.kind == ContactId.Kind.USER}
    matches = Q(pk__in=[])
    for number, retired_at in numbers:
        # With or without the extra digit of Brazil, Mexico or Argentina.
        spelling = rf"{number[:2]}[19]?{number[2:4]}9?{number[4:]}"
        has_number = Q(payload__regex=rf"(^|[^0-9]){spelling}([^0-9]|$)")
        has_number |= _is_about(strays, None, number, None)
        # What came from a number after the person gave it up is its next owner's.
        matches |= has_number & Q(written_at__lte=retired_at) if retired_at else has_number
    user_ids |= set(strays.filter(matches).values_list("contact_user_id", flat=True)) - {""}
    for user_id in user_ids:
        matches |= Q(contact_user_id=user_id) | Q(payload__contains=f'"{user_id}"')
    return strays.filter(matches)
