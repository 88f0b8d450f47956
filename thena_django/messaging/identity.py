"""Which conversation a contact's ids lead to.

A user id is one person's for ever. A phone can appear, vanish, or pass to a stranger, who must
not inherit the conversation. Where it is unsure whether two ids are one person, they stay apart.

Webhooks come late and in any order, so a phone has a row for each of its owners, and a message
belongs to whoever had the phone when it was written.
"""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F, Max, Min

from ..models import ContactId, Conversation, InboundMessage
from ..models.contact import phone_key, phone_line
from ..models.contact_id import ContactIdQuerySet
from ..models.prepared import instance_from, prepared
from .events import Contact
from .inboxes import Inbox

PHONE, USER = ContactId.Kind.PHONE, ContactId.Kind.USER
#: How much of a conversation that is left behind the agent is told of.
CARRIED_MESSAGES = 20
_NO_HOLD = dict.fromkeys(["held_at", "hold_expires_at", "taken_over_at", "held_by_id"])


@dataclass(frozen=True)
class Directory:
    """The contacts of one business number. `at` is a time by the service's clock."""

    inbox: Inbox
    business_id: str

    def find(self, contact: Contact, at: datetime | None = None) -> Conversation | None:
        by_user, by_phone = self._look_up(contact, at)
        return found.conversation if (found := by_user or by_phone) else None

    def open(self, contact: Contact, at: datetime | None = None) -> Conversation:
        """Find or begin the contact's conversation, and record the ids that are new."""
        by_user, by_phone = self._look_up(contact, at)
        found = by_user or by_phone
        conversation = found.conversation if found else self._begin(contact)
        if contact.user_id and (not by_user or _is_after(at, by_user.retired_at)):
            self._link_user(contact.user_id, conversation, at)
        if by_phone and by_phone.conversation_id != conversation.pk:
            conversation = _unite(conversation, by_phone.conversation)
        elif contact.phone_number and not by_phone:
            self._link_phone(contact.phone_number, conversation, at, by_user)
        return conversation

    def change_ids(self, old: Contact, new: Contact, at: datetime) -> Conversation:
        """Even for someone unknown: their messages may come yet, and the new number is theirs."""
        by_user, by_phone = self._look_up(old, at)
        if by_user or (by_phone and not _is_after(by_phone.since, at)):
            conversation = self.open(old, at)
        else:  # If anyone has the old number, it is its next owner.
            conversation = self._begin(old)
            self._link(old, conversation, at)
        if early := self._written_early(new, at):
            conversation = _unite(conversation, early)
        conversation.contact_ids.in_use(at).exclude(since__gt=at).update(retired_at=at)
        if not conversation.contact_ids.filter(since__gt=at).exists():
            _address(
                conversation, new.phone_number, new.reply_to or new.phone_number or new.user_id
            )
        elif early and early != conversation:
            _address(conversation, early.phone_number, early.reply_to)
        self._link(new, conversation, at)
        _drop_stale_phone(conversation)
        return conversation

    def _written_early(self, new: Contact, at: datetime) -> Conversation | None:
        """Deliveries keep no order: the ids that a contact took at `at` may have written."""
        if by_user := self._user(new.user_id):
            return by_user.conversation
        if (by_phone := _first_in_use(self._ids(PHONE, phone_line(new.phone_number)), at)) is None:
            return None
        ids = by_phone.conversation.contact_ids
        if new.user_id and ids.filter(kind=USER).exists():
            return None
        # With any id from before the change, or of no known age, it is the former owner's.
        return None if ids.exclude(since__gte=at).exists() else by_phone.conversation

    @property
    def _where(self) -> dict[str, str]:
        return {"inbox": self.inbox.name, "business_id": self.business_id}

    def _ids(self, kind: str, value: str) -> list[ContactId]:
        found = _matching_ids(kind=str(kind), value=value, **self._where) if value else []
        return [instance_from(ContactId, row) for row in found]

    def _user(self, user_id: str) -> ContactId | None:
        return next(iter(self._ids(USER, user_id)), None)

    def _look_up(
        self, contact: Contact, at: datetime | None
    ) -> tuple[ContactId | None, ContactId | None]:
        by_user = self._user(contact.user_id)
        owners = self._ids(PHONE, phone_line(contact.phone_number))
        for own in owners:
            is_own = by_user and own.conversation_id == by_user.conversation_id
            if is_own and not _is_after(at, own.retired_at):
                return by_user, own
        by_phone = _first_in_use(owners, at)
        if by_phone and contact.user_id and _is_anothers(by_phone, by_user, at):
            return by_user, None
        return by_user, by_phone

    def _begin(self, contact: Contact) -> Conversation:
        # Random: an id made from the phone would fall to the number's next owner.
        return Conversation.objects.create(
            session_id=f"{self.inbox.name}:{secrets.token_hex(10)}",
            tenant=self.inbox.for_number(self.business_id).TENANT,
            inbox=self.inbox.name,
            business_id=self.business_id,
            phone_number=contact.phone_number,
            phone_key=phone_key(contact.phone_number),
            contact_name=contact.name,
            reply_to=contact.reply_to or contact.phone_number or contact.user_id,
        )

    def _link(self, contact: Contact, conversation: Conversation, at: datetime) -> None:
        user = self._link_user(contact.user_id, conversation, at) if contact.user_id else None
        if contact.phone_number:
            self._link_phone(contact.phone_number, conversation, at, user)

    def _link_user(
        self, user_id: str, conversation: Conversation, at: datetime | None
    ) -> ContactId:
        if (known := self._user(user_id)) is None:
            return conversation.contact_ids.create(
                kind=USER, value=user_id, since=at, **self._where
            )
        if at and known.retired_at and known.retired_at <= at:  # It is in use again.
            known.since, known.retired_at = at, None
            known.save(update_fields=["since", "retired_at"])
        return known

    def _link_phone(
        self, phone: str, conversation: Conversation, at: datetime | None, user: ContactId | None
    ) -> None:
        """Record that the contact had this phone at `at`, so nobody else had, and no other."""
        line = phone_line(phone)
        owners, until = ContactId.objects.filter(kind=PHONE, value=line, **self._where), None
        if at is None:
            # A row that is in use has come meanwhile: the constraint makes `send` look again.
            since = owners.aggregate(latest=Max("retired_at"))["latest"]
        else:
            others = owners.exclude(conversation=conversation)
            since, until = at, _earliest_after(at, _next_owners_times(others, at))
            until = _earliest_after(at, [until, _left_phone_at(conversation.pk, user, at)])
            own = conversation.contact_ids.filter(kind=PHONE).exclude(value=line)
            _give_up((others | own).exclude(since__gt=at), at)
        if not (at and owners.filter(conversation=conversation).in_use(at).exists()):
            conversation.contact_ids.create(
                kind=PHONE, value=line, since=since, retired_at=until, **self._where
            )
        if until:
            _drop_stale_phone(conversation)


def _is_after(one: datetime | None, other: datetime | None) -> bool:
    return bool(one and other and one > other)


def _earliest_after(at: datetime, times: Iterable[datetime | None]) -> datetime | None:
    return min((time for time in times if time and time > at), default=None)


def _first_in_use(owners: list[ContactId], at: datetime | None) -> ContactId | None:
    """Of a phone's owners, the one at `at`, or now."""
    former = {each.retired_at: each for each in owners}
    return former.get(_earliest_after(at, former) if at else None)


def _is_anothers(phone: ContactId, user: ContactId | None, at: datetime | None) -> bool:
    """Whether the phone's conversation may be with someone else than the one who wrote at `at`."""
    if _is_after(phone.since, at) or (user and _is_after(user.retired_at, at)):
        return True
    phones = ContactId.objects.filter(kind=PHONE).exclude(value=phone.value)
    if user and phones.filter(conversation=user.conversation_id).exists():
        return True  # The user has moved here, and nothing says when.
    users = ContactId.objects.filter(kind=USER, conversation=phone.conversation_id)
    return users.in_use(at).exists()


def _next_owners_times(others: ContactIdQuerySet, at: datetime) -> Iterator[datetime | None]:
    """When others are known to have had a phone. A late message takes nothing from them."""
    for other in others.in_use(at):
        yield other.since
        # `since` alone is no guide where the site wrote first, or the phone went back to them.
        later = InboundMessage.objects.filter(
            conversation=other.conversation_id, phone_key=phone_key(other.value), written_at__gt=at
        )
        yield later.aggregate(first=Min("written_at"))["first"]


def _left_phone_at(conversation_id: int, user: ContactId | None, at: datetime) -> datetime | None:
    """When the contact gave up the phone of a message from `at`, if it came that late."""
    newer = ContactId.objects.filter(conversation=conversation_id, kind=PHONE, since__gt=at)
    times = [user.retired_at if user else None, *newer.values_list("since", flat=True)]
    return _earliest_after(at, times)


def _give_up(phones: ContactIdQuerySet, at: datetime) -> None:
    for phone in phones.in_use(at):
        ContactId.objects.filter(pk=phone.pk).update(retired_at=at)
        _drop_stale_phone(phone.conversation)


def note_contact(conversation: Conversation, contact: Contact) -> None:
    """Take on the name and the address of a message, unless its ids are out of date."""
    current = {(row["kind"], row["value"]) for row in _current_ids(conversation=conversation.pk)}
    phone, columns = contact.phone_number, {}
    if (PHONE, phone_line(phone)) in current:
        columns = {"phone_number": phone, "phone_key": phone_key(phone)}
        columns["reply_to"] = contact.reply_to
    elif (USER, contact.user_id) in current:
        columns = {"reply_to": contact.user_id if phone else contact.reply_to}
    columns["contact_name"] = contact.name or conversation.contact_name
    if any(getattr(conversation, name) != value for name, value in columns.items()):
        conversation.change(**columns)


@prepared
def _matching_ids(**columns: Any) -> Any:
    return ContactId.objects.filter(**columns).values()


@prepared
def _current_ids(*, conversation: Any) -> Any:
    rows = ContactId.objects.filter(conversation_id=conversation, retired_at=None)
    return rows.values("kind", "value")


def _address(conversation: Conversation, phone_number: str, reply_to: str) -> None:
    conversation.change(
        phone_number=phone_number, phone_key=phone_key(phone_number), reply_to=reply_to
    )


def _drop_stale_phone(conversation: Conversation) -> None:
    # Locked before it is read: another worker may be writing the phone of a message to it.
    conversation.refresh_from_db(from_queryset=Conversation.objects.select_for_update(no_key=True))
    line, ids = phone_line(conversation.phone_number), conversation.contact_ids
    if line and not ids.in_use().filter(value=line).exists():
        user_ids = ids.filter(kind=USER).order_by(F("retired_at").asc(nulls_last=True), "pk")
        _address(conversation, "", user_ids.values_list("value", flat=True).last() or "")


def _unite(one: Conversation, other: Conversation) -> Conversation:
    """Go on in one of a person's two conversations: the first, unless staff hold the second."""
    if one == other:
        return one
    both = Conversation.objects.select_for_update(no_key=True).order_by("pk")
    locked = {each.pk: each for each in both.filter(pk__in=[one.pk, other.pk])}
    kept, left = locked[one.pk], locked[other.pk]
    if left.is_held and not kept.is_held:
        kept, left = left, kept
    left.contact_ids.update(conversation=kept)
    left.inbound_messages.filter(due_at__isnull=False).update(conversation=kept)
    Conversation.objects.filter(continued_in=left).update(continued_in=kept)
    if left.waiting_since and not kept.waiting_since:
        kept.change(waiting_since=left.waiting_since)
    # The address and the hold are the kept one's from now on, even if that is deleted.
    left.change(continued_in=kept, reply_to="", waiting_since=None, **_NO_HOLD)
    said = left.messages.all().for_contact().in_order().reverse()[:CARRIED_MESSAGES]
    if lines := [f"{each.role}: {each.content}" for each in reversed(list(said))]:
        kept.add_note("\n".join(["This was said in another chat with the same user:", *lines]))
    return kept
