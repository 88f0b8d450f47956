"""Finds the rows that are about one person. Erasing, its preview and the export all use this."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from django.db import models
from django.db.models import Q, QuerySet

from ...engine.errors import InvalidInput
from ...engine.support.values import clean_identifier
from ...models import ChatVisitor, ContactId, Conversation, EvalCase, Event, InboundMessage, Run
from ...models.access import is_restricted, visible_to
from ...models.contact_columns import canonical_phone, is_same_phone, phone_key
from .delete import cases_of, events_of, in_sessions_of


@dataclass(frozen=True, kw_only=True)
class Person:
    """Whoever matches any of the first four. With no `tenant`, every tenant is searched."""

    session_id: str | None = None
    phone_number: str | None = None
    user: Any = None
    #: An `Identity.id`.
    person_id: str | None = None
    tenant: str | None = None

    def __post_init__(self) -> None:
        if not (self.session_id or self.phone_number or self.user or self.person_id):
            raise InvalidInput(
                "Give a session_id, a phone_number or a user, or a chat's person_id."
            )
        if self.phone_number and not phone_key(self.phone_number):
            raise InvalidInput("phone_number has no digits.")


@dataclass(frozen=True)
class Holdings:
    """The ids of a person's top rows. All else that is stored about them cascades from these."""

    conversations: list[int]
    #: Runs in none of those conversations, such as a reminder that was given only a phone.
    runs: list[Any]
    #: Inbound items in no conversation: new ones, and unreadable ones.
    strays: list[int]
    #: Not theirs: the conversations of those who had the phone before.
    former_owners: list[int]
    #: Events that were sent to their sessions, and that no run has taken.
    events: list[int] = field(default_factory=list)
    #: Test cases that name them. One may have been imported, or have outlived its run.
    cases: list[int] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(self.by_model().values())

    def by_model(self) -> dict[type[models.Model], list[Any]]:
        return {
            Conversation: self.conversations,
            Run: self.runs,
            InboundMessage: self.strays,
            Event: self.events,
            EvalCase: self.cases,
        }

    @property
    def fingerprint(self) -> str:
        """A digest that changes with the top rows, and not with a message added to one."""
        return hashlib.sha256(repr([*self.by_model().values()]).encode()).hexdigest()


def find_holdings(person: Person, viewer: Any = None) -> Holdings:
    """Find the person's rows: all of them, or those that the access policy lets `viewer` reach."""
    phone, user = person.phone_number, person.user
    within = Q() if person.tenant is None else Q(tenant=clean_identifier(person.tenant))
    runs, conversations = Run.objects.filter(within), Conversation.objects.filter(within)
    # Read without the policy: a phone's owner counts, even one who is hidden from the viewer.
    links = list(_links_of(phone).filter(conversation__in=conversations))
    former = _former_owners(links)
    if viewer is not None:
        runs, conversations = visible_to(viewer, runs), visible_to(viewer, conversations)

    phones_runs = _has_phone(runs, phone)
    has_phone = _has_phone(conversations, phone)
    has_phone |= Q(pk__in=[link.conversation_id for link in links])
    # A conversation keeps only its latest phone and user; its runs remember the earlier ones.
    has_phone |= _holds(runs.filter(phones_runs))
    matches = has_phone & ~Q(pk__in=former)
    own_runs = phones_runs & ~Q(conversation__in=former)
    if person.session_id:
        matches |= Q(session_id=clean_identifier(person.session_id))
    if user:
        matches |= Q(user=user) | _holds(runs.filter(user=user))
        # What they wrote in a web chat before signing in, unless it has a phone of its own.
        visits = ChatVisitor.objects.filter(user=user, anonymous_phone="")
        matches |= Q(pk__in=list(visits.values_list("conversation", flat=True)))
        own_runs |= Q(user=user)
    if person.person_id:  # Beside a user, an id names only one of that user's profiles.
        visits = ChatVisitor.objects.filter(user=None, person_id=clean_identifier(person.person_id))
        matches |= Q(pk__in=list(visits.values_list("conversation", flat=True)))
    joined = _with_those_of_the_same_person(conversations.filter(matches))
    theirs = _ids(joined if viewer is None else visible_to(viewer, joined))
    # A stray item has no conversation for a policy to judge, so it must match one that has.
    if is_restricted(viewer):
        tenants = Conversation.objects.filter(pk__in=theirs).values("tenant")
        strays = _stray_items(Q(tenant__in=tenants), theirs, None)
    else:
        strays = _stray_items(within, theirs, phone)
    events = events_of(theirs)
    if person.session_id and not is_restricted(viewer):  # It may have no conversation yet.
        session_id = clean_identifier(person.session_id)
        events |= Event.objects.filter(within, session_id=session_id, run=None)
    cases = cases_of(theirs) | _cases_that_name(person, within, former)
    return Holdings(
        cases=_ids(cases if viewer is None else visible_to(viewer, cases)),
        events=_ids(events),
        conversations=theirs,
        runs=_ids(runs.filter(own_runs).exclude(conversation__in=theirs)),
        strays=_ids(strays),
        former_owners=_ids(conversations.filter(has_phone).exclude(pk__in=theirs)),
    )


def has_passed_on(tenant: str, session_id: str, phone: str) -> bool:
    """Whether a phone that this conversation had is now someone else's."""
    links = list(_links_of(phone).filter(conversation__tenant=tenant))
    return _former_owners(links).filter(tenant=tenant, session_id=session_id).exists()


def _cases_that_name(
    person: Person, within: Q, former_owners: QuerySet[Conversation]
) -> QuerySet[EvalCase]:
    cases = EvalCase.objects.filter(within)
    matches = _has_phone(cases, person.phone_number) & ~in_sessions_of(former_owners)
    if person.session_id:
        matches |= Q(session_id=clean_identifier(person.session_id))
    if person.user:
        matches |= Q(user=person.user)
    return cases.filter(matches)


def _ids(rows: QuerySet[Any]) -> list[Any]:
    return sorted(rows.values_list("pk", flat=True))


def _holds(runs: QuerySet[Run]) -> Q:
    return Q(pk__in=set(runs.exclude(conversation=None).values_list("conversation", flat=True)))


def _has_phone(rows: QuerySet[Any], phone: str | None) -> Q:
    if not phone:
        return Q(pk__in=[])
    alike = rows.filter(phone_key=phone_key(phone))
    spellings = alike.values_list("phone_number", flat=True).distinct()
    same = [spelling for spelling in spellings if is_same_phone(spelling, phone)]
    return Q(phone_key=phone_key(phone), phone_number__in=same)


def _links_of(phone: str | None) -> QuerySet[ContactId]:
    kinds = [ContactId.Kind.PHONE, ContactId.Kind.PASSED_ON]
    return ContactId.objects.filter(kind__in=kinds, value=canonical_phone(phone or ""))


def _former_owners(links: list[ContactId]) -> QuerySet[Conversation]:
    """The conversations that a phone may have led to, before it passed to someone else."""
    marked = [link.conversation_id for link in links if link.kind == ContactId.Kind.PASSED_ON]
    is_former = Q(pk__in=marked) | Q(continued_in__in=marked)
    owners = [link.conversation_id for link in links if link.retired_at is None]
    for link in links if owners else ():
        is_former |= Q(inbox=link.inbox, business_id=link.business_id)
    others = Conversation.objects.filter(is_former).exclude(pk__in=owners)
    return others.exclude(continued_in__in=owners)


def _with_those_of_the_same_person(found: QuerySet[Conversation]) -> QuerySet[Conversation]:
    ids = {pk for pair in found.values_list("pk", "continued_in") for pk in pair if pk}
    return Conversation.objects.filter(Q(pk__in=ids) | Q(continued_in__in=ids))


def _stray_items(
    within: Q, conversations: list[int], phone: str | None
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
        has_number |= _has_phone(strays, number)
        # What came from a number after the person gave it up is its next owner's.
        matches |= has_number & Q(written_at__lte=retired_at) if retired_at else has_number
    user_ids |= set(strays.filter(matches).values_list("contact_user_id", flat=True)) - {""}
    for user_id in user_ids:
        matches |= Q(contact_user_id=user_id) | Q(payload__contains=f'"{user_id}"')
    return strays.filter(matches)
