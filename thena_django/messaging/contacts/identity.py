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

from django.db.models import F, Min

from ...db.compiled import compiled_query, instance_from
from ...models import ContactId, Conversation, InboundMessage
from ...models.contact_columns import canonical_phone, phone_key
from ...outbox.waiting import start_waiting
from ...transports.events import Contact
from ...transports.inboxes import Inbox

PHONE, USER = ContactId.Kind.PHONE, ContactId.Kind.USER
#: How much of a conversation that is left behind the agent is told of.
CARRIED_MESSAGES = 20
_NO_TAKEOVER = dict.fromkeys(["held_at", "hold_expires_at", "taken_over_at", "held_by_id"])
_NO_WAIT = dict.fromkeys(["waiting_since", "asked_at", "assigned_to_id"])


@dataclass(frozen=True)
class Directory:
    """The contacts of one business number. `at` is a time by the service's clock."""

    inbox: Inbox
    business_id: str

    def find(self, contact: Contact, at: datetime | None = None) -> Conversation | None:
        by_user, by_phone = self._look_up(contact, self._owners(contact), at)
        return found.conversation if (found := by_user or by_phone) else None

    def open(self, contact: Contact, at: datetime | None = None) -> Conversation:
        """Find or begin the contact's conversation, and record the ids that are new.

        `send` takes no lock. So each id is read once, and if one is recorded meanwhile, the
        constraint raises IntegrityError and the caller looks again.
        """
        owners = self._owners(contact)
        by_user, by_phone = self._look_up(contact, owners, at)
        found = by_user or by_phone
        conversation = found.conversation if found else self._begin(contact)
        if contact.user_id and not by_user:
            self._record(USER, contact.user_id, conversation, at)
        elif by_user and at and _is_after(at, by_user.retired_at):
            _reinstate(by_user, at)
        if by_phone and by_phone.conversation_id != conversation.pk:
            return unite(conversation, by_phone.conversation)
        if by_phone or not (canonical := canonical_phone(contact.phone_number)):
            return conversation
        if at and (by_user or owners):
            self._move_phone(canonical, owners, conversation, by_user, at)
        else:
            given_up = max(filter(None, (each.retired_at for each in owners)), default=None)
            self._record(PHONE, canonical, conversation, at or given_up)
        return conversation

    def change_ids(self, old: Contact, new: Contact, at: datetime) -> Conversation:
        """Move a contact from the `old` ids to the `new`, and return the conversation.

        Even for someone unknown: their messages may come yet, and the new number is theirs.
        """
        by_user, by_phone = self._look_up(old, self._owners(old), at)
        if by_user or (by_phone and not _is_after(by_phone.since, at)):
            conversation = self.open(old, at)
        else:  # If anyone has the old number, it is its next owner.
            conversation = self._begin(old)
            self._link(old, conversation, at)
        if early := self._written_early(new, at):
            conversation = unite(conversation, early)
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
        """Return the conversation that a contact's new ids began before their change arrived.

        Deliveries keep no order, so the ids that were taken at `at` may have written already.
        """
        if by_user := self._user(new.user_id):
            return by_user.conversation
        if (by_phone := _first_in_use(self._owners(new), at)) is None:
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

    def _owners(self, contact: Contact) -> list[ContactId]:
        return self._ids(PHONE, canonical_phone(contact.phone_number))

    def _user(self, user_id: str) -> ContactId | None:
        return next(iter(self._ids(USER, user_id)), None)

    def _look_up(
        self, contact: Contact, owners: list[ContactId], at: datetime | None
    ) -> tuple[ContactId | None, ContactId | None]:
        by_user = self._user(contact.user_id)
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

    def _record(
        self,
        kind: str,
        value: str,
        conversation: Conversation,
        since: datetime | None,
        until: datetime | None = None,
    ) -> None:
        conversation.contact_ids.create(
            kind=kind, value=value, since=since, retired_at=until, **self._where
        )

    def _link(self, contact: Contact, conversation: Conversation, at: datetime) -> None:
        user = self._user(contact.user_id)
        if contact.user_id and not user:
            self._record(USER, contact.user_id, conversation, at)
        elif user and user.retired_at and user.retired_at <= at:
            _reinstate(user, at)
        if canonical := canonical_phone(contact.phone_number):
            self._move_phone(canonical, self._owners(contact), conversation, user, at)

    def _move_phone(
        self,
        canonical: str,
        owners: list[ContactId],
        conversation: Conversation,
        user: ContactId | None,
        at: datetime,
    ) -> None:
        """Record that the contact had this phone at `at`, so nobody else had, and no other."""
        seen = ContactId.objects.filter(pk__in=[each.pk for each in owners]).in_use(at)
        others = list(seen.exclude(conversation=conversation))
        phones = list(conversation.contact_ids.filter(kind=PHONE).in_use(at))
        moved_on = [user.retired_at if user else None, *(each.since for each in phones)]
        until = _earliest_after(at, [*moved_on, *_times_of(others, at)])
        for former in [*others, *(each for each in phones if each.value != canonical)]:
            if not _is_after(former.since, at):
                ContactId.objects.filter(pk=former.pk).update(retired_at=at)
                _drop_stale_phone(former.conversation)
        if not any(each.value == canonical for each in phones):
            self._record(PHONE, canonical, conversation, at, until)
        if until:
            _drop_stale_phone(conversation)


def _reinstate(user: ContactId, at: datetime) -> None:
    user.since, user.retired_at = at, None
    user.save(update_fields=["since", "retired_at"])


def _is_after(one: datetime | None, other: datetime | None) -> bool:
    return bool(one and other and one > other)


def _earliest_after(at: datetime, times: Iterable[datetime | None]) -> datetime | None:
    return min((time for time in times if time and time > at), default=None)


def _first_in_use(owners: list[ContactId], at: datetime | None) -> ContactId | None:
    """Return the phone's owner at `at`, or now."""
    former = {each.retired_at: each for each in owners}
    return former.get(_earliest_after(at, former) if at else None)


def _is_anothers(phone: ContactId, user: ContactId | None, at: datetime | None) -> bool:
    """Return whether the phone's conversation may be with someone other than the writer at `at`."""
    if _is_after(phone.since, at) or (user and _is_after(user.retired_at, at)):
        return True
    phones = ContactId.objects.filter(kind=PHONE).exclude(value=phone.value)
    if user and phones.filter(conversation=user.conversation_id).exists():
        return True  # The user has moved here, and nothing says when.
    users = ContactId.objects.filter(kind=USER, conversation=phone.conversation_id)
    return users.in_use(at).exists()


def _times_of(others: list[ContactId], at: datetime) -> Iterator[datetime | None]:
    """Yield when others are known to have had a phone. A late message takes nothing from them."""
    for other in others:
        yield other.since
        # `since` alone is no guide where the site wrote first, or the phone went back to them.
        later = InboundMessage.objects.filter(
            conversation=other.conversation_id, phone_key=phone_key(other.value), written_at__gt=at
        )
        yield later.aggregate(first=Min("written_at"))["first"]


def note_contact(conversation: Conversation, contact: Contact) -> None:
    """Take on the name and the address of a message, unless its ids are out of date."""
    current = {(row["kind"], row["value"]) for row in _current_ids(conversation=conversation.pk)}
    phone, columns = contact.phone_number, {}
    if (PHONE, canonical_phone(phone)) in current:
        columns = {"phone_number": phone, "phone_key": phone_key(phone)}
        columns["reply_to"] = contact.reply_to
    elif (USER, contact.user_id) in current:
        columns = {"reply_to": contact.user_id if phone else contact.reply_to}
    columns["contact_name"] = contact.name or conversation.contact_name
    if any(getattr(conversation, name) != value for name, value in columns.items()):
        conversation.change(**columns)


@compiled_query
def _matching_ids(**columns: Any) -> Any:
    return ContactId.objects.filter(**columns).values()


@compiled_query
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
    canonical, ids = canonical_phone(conversation.phone_number), conversation.contact_ids
    if canonical and not ids.in_use().filter(value=canonical).exists():
        user_ids = ids.filter(kind=USER).order_by(F("retired_at").asc(nulls_last=True), "pk")
        _address(conversation, "", user_ids.values_list("value", flat=True).last() or "")


def unite(one: Conversation, other: Conversation) -> Conversation:
    """Merge a person's two conversations into the first, unless staff have only the second."""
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
    left.private_notes.update(conversation=kept)
    kept.change(assigned_to_id=kept.assigned_to_id or left.assigned_to_id)
    if left.waiting_since:
        start_waiting(kept, left.waiting_since)
    # The address and the takeover are the kept one's from now on, even if that is deleted.
    left.change(continued_in=kept, reply_to="", **_NO_TAKEOVER, **_NO_WAIT)
    said = left.messages.all().for_contact().in_order().reverse()[:CARRIED_MESSAGES]
    if lines := [f"{each.role}: {each.content}" for each in reversed(list(said))]:
        kept.add_note("\n".join(["This was said in another chat with the same user:", *lines]))
    return kept
