"""Which conversation a contact's ids lead to.

A user id is one person's for ever. A phone can appear, vanish, or pass to a stranger, who must
not inherit the conversation. Where it is unsure whether two ids are one person, they stay apart.
"""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..models import ContactId, Conversation
from ..models.contact import phone_key, phone_line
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
        has_new_phone = bool(contact.phone_number) and not by_phone
        if contact.user_id and (not by_user or _is_back(by_user, at)):
            self._link(USER, contact.user_id, conversation, at)
        if by_phone and by_phone.conversation_id != conversation.pk:
            conversation, has_new_phone = _unite(conversation, by_phone.conversation), True
        elif has_new_phone:
            self._link(PHONE, phone_line(contact.phone_number), conversation, at)
        if by_user and has_new_phone and at:
            _keep_latest_phone(conversation, by_user, phone_line(contact.phone_number), at)
        return conversation

    def change_ids(self, old: Contact, new: Contact, at: datetime) -> Conversation | None:
        by_user, by_phone = self._look_up(old, at)
        if (found := by_user or by_phone) is None or (not by_user and _is_after(found.since, at)):
            return None  # By now the old number is its next owner's.
        conversation = found.conversation
        if early := self._written_early(new, at):
            conversation = _unite(conversation, early)
        conversation.contact_ids.exclude(since__gt=at).filter(retired_at=None).update(retired_at=at)
        if not conversation.contact_ids.filter(since__gt=at).exists():
            _address(
                conversation, new.phone_number, new.reply_to or new.phone_number or new.user_id
            )
        elif early and early != conversation:
            _address(conversation, early.phone_number, early.reply_to)
        for kind, value in ((USER, new.user_id), (PHONE, phone_line(new.phone_number))):
            if value:
                self._link(kind, value, conversation, at)
        _drop_stale_phone(conversation)
        return conversation

    def _written_early(self, new: Contact, at: datetime) -> Conversation | None:
        """Deliveries keep no order: the ids that a contact took at `at` may have written."""
        by_user, by_phone = self._look_up(new, None)
        if by_user:
            return by_user.conversation
        if by_phone is None:
            return None
        # With any id from before the change, or of no known age, it is the former owner's.
        ids = by_phone.conversation.contact_ids
        return None if ids.exclude(since__gte=at).exists() else by_phone.conversation

    def _id(self, kind: str, value: str) -> ContactId | None:
        where = {"inbox": self.inbox.name, "business_id": self.business_id}
        found = _matching_id(kind=str(kind), value=value, **where) if value else []
        return instance_from(ContactId, found[0]) if found else None

    def _look_up(
        self, contact: Contact, at: datetime | None
    ) -> tuple[ContactId | None, ContactId | None]:
        by_user = self._id(USER, contact.user_id)
        if (by_phone := self._id(PHONE, phone_line(contact.phone_number))) is None:
            return by_user, None
        if by_user and by_user.conversation_id == by_phone.conversation_id:
            return by_user, None if _is_back(by_phone, at) else by_phone
        if by_phone.retired_at and not _is_after(by_phone.retired_at, at):
            return by_user, None
        if contact.user_id and _is_anothers(by_phone, by_user, at):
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

    def _link(self, kind: str, value: str, conversation: Conversation, at: datetime | None) -> None:
        if (known := self._id(kind, value)) is None:
            where = {"inbox": self.inbox.name, "business_id": self.business_id}
            conversation.contact_ids.create(kind=kind, value=value, since=at, **where)
        elif not _is_after(known.since, at):  # A late message takes nothing back.
            if known.conversation != conversation:
                _take_phone_from(known.conversation, value)
            ContactId.objects.filter(pk=known.pk).update(
                conversation=conversation, since=at or known.retired_at, retired_at=None
            )
        elif known.conversation != conversation:
            _take_phone_from(conversation, value)


def _is_after(one: datetime | None, other: datetime | None) -> bool:
    return bool(one and other and one > other)


def _is_back(known: ContactId, at: datetime | None) -> bool:
    """Whether an id is in use again after it was given up."""
    return _is_after(at, known.retired_at)


def _is_anothers(phone: ContactId, user: ContactId | None, at: datetime | None) -> bool:
    """Whether the phone's conversation may be with someone else than the one who wrote at `at`."""
    if _is_after(phone.since, at) or (user and at and _left_phone_at(user, at)):
        return True
    return any(row["kind"] == USER for row in _current_ids(conversation=phone.conversation_id))


def _left_phone_at(user: ContactId, at: datetime) -> datetime | None:
    """When this user gave up the phone of a message from `at`, if it came that late."""
    newer = ContactId.objects.filter(conversation=user.conversation_id, kind=PHONE, since__gt=at)
    times = [user.retired_at, *newer.values_list("since", flat=True)]
    return min((time for time in times if time and time > at), default=None)


def _keep_latest_phone(
    conversation: Conversation, user: ContactId, line: str, at: datetime
) -> None:
    """A user has one phone at a time, whether or not a notice told of the change."""
    phones = conversation.contact_ids.filter(kind=PHONE, retired_at=None)
    phones.exclude(value=line).exclude(since__gt=at).update(retired_at=at)
    if left_at := _left_phone_at(user, at):
        phones.filter(value=line).exclude(since__gt=at).update(retired_at=left_at)
    _drop_stale_phone(conversation)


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
def _matching_id(**columns: Any) -> Any:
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
    line = phone_line(conversation.phone_number)
    if line and not conversation.contact_ids.filter(value=line, retired_at=None).exists():
        _take_phone_from(conversation, line)


def _take_phone_from(former: Conversation, line: str) -> None:
    if phone_line(former.phone_number) == line:
        user_ids = former.contact_ids.filter(kind=USER).order_by("pk")
        _address(former, "", user_ids.values_list("value", flat=True).last() or "")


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
