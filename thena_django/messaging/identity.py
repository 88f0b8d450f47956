"""Which conversation a contact's ids lead to.

A user id is one person's for ever. A phone can appear, vanish, or pass to a stranger, who must
not inherit the conversation.
"""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..models import ContactId, Conversation
from ..models.contact import phone_key
from ..models.contact_id import phone_line
from ..models.prepared import instance_from, prepared
from .events import Contact
from .inboxes import Inbox

PHONE, USER = ContactId.Kind.PHONE, ContactId.Kind.USER
#: How much of a conversation that is left behind the agent is told of.
CARRIED_MESSAGES = 20
_NO_PHONE = {"phone_number": "", "phone_key": ""}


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
        if by_user and by_phone and by_user.conversation_id != by_phone.conversation_id:
            return _unite(by_user.conversation, by_phone.conversation)
        found = by_user or by_phone
        conversation = found.conversation if found else self._begin(contact)
        if contact.user_id and not by_user:
            self._link(USER, contact.user_id, conversation, at)
        if contact.phone_number and not by_phone:
            self._link(PHONE, phone_line(contact.phone_number), conversation, at)
        return conversation

    def change_ids(self, old: Contact, new: Contact, at: datetime) -> Conversation | None:
        if (conversation := self.find(old, at)) is None:
            return None
        # Deliveries keep no order: the new ids may have written already.
        if early := self.find(new, at):
            is_same = new.user_id or not early.contact_ids.filter(since__lt=at).exists()
            conversation = _unite(conversation, early) if is_same else conversation
        conversation.contact_ids.exclude(since__gt=at).filter(retired_at=None).update(retired_at=at)
        for kind, value in ((USER, new.user_id), (PHONE, phone_line(new.phone_number))):
            if value:
                self._link(kind, value, conversation, at)
        if not conversation.contact_ids.filter(since__gt=at).exists():
            conversation.change(
                phone_number=new.phone_number,
                phone_key=phone_key(new.phone_number),
                reply_to=new.reply_to or new.phone_number or new.user_id,
            )
        return conversation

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
        if by_phone.retired_at and (at is None or at > by_phone.retired_at):
            return by_user, None
        owner = by_phone.conversation_id
        if contact.user_id and not (by_user and by_user.conversation_id == owner):
            is_a_strangers = any(row["kind"] == USER for row in _current_ids(conversation=owner))
            return by_user, None if is_a_strangers else by_phone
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
        elif not (at and known.since and at < known.since):  # A late message changes nothing.
            if known.conversation != conversation:
                _take_phone_from(known.conversation, value)
            ContactId.objects.filter(pk=known.pk).update(
                conversation=conversation, since=at, retired_at=None
            )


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


def _take_phone_from(former: Conversation, line: str) -> None:
    if phone_line(former.phone_number) == line:
        user_ids = former.contact_ids.filter(kind=USER).order_by("pk")
        former.change(**_NO_PHONE, reply_to=user_ids.values_list("value", flat=True).last() or "")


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
    left.change(continued_in=kept)
    said = left.messages.all().for_contact().in_order().reverse()[:CARRIED_MESSAGES]
    if lines := [f"{each.role}: {each.content}" for each in reversed(list(said))]:
        kept.add_note("\n".join(["This was said in another chat with the same user:", *lines]))
    return kept
