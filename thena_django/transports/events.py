"""What a transport finds in a webhook."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Contact:
    """The customer in a chat. Either id may be missing."""

    #: `+` and digits.
    phone_number: str = ""
    #: The service's own id for the person.
    user_id: str = ""
    name: str = ""
    #: What `Transport.send` is given as `to`. By default the phone, or else the user id.
    reply_to: str = ""


@dataclass(frozen=True, kw_only=True)
class Media:
    #: "image", "voice note", "audio", "video", "document" or "sticker".
    kind: str
    content_type: str = ""
    filename: str = ""
    #: Any JSON with which `Transport.fetch_media` can get the file.
    reference: Any = None


@dataclass(frozen=True, kw_only=True)
class Event:
    #: Which of the business's numbers it concerns.
    business_id: str = ""
    #: By the service's clock.
    at: datetime | None = None
    #: The item as it came, for staff.
    payload: Any = None
    #: What staff should know about it.
    problem: str = ""


@dataclass(frozen=True, kw_only=True)
class Incoming(Event):
    """Something that was written in a chat. An "echo" is the business writing from its phone."""

    #: Unique at the service: a second event with this id is dropped.
    id: str
    #: An edit or a deletion may leave it empty, and then follows the message that it is about.
    contact: Contact
    kind: Literal["message", "echo", "edit", "deletion", "reaction"] = "message"
    text: str = ""
    media: Media | None = None
    #: The id of the message that it quotes, edits, deletes or reacts to.
    about_id: str = ""
    #: What the service says the quoted message read. It is used if that one is not stored here.
    quoted_text: str = ""
    #: Lines that the agent reads before the text, such as the advert that led to it.
    context: str = ""
    #: The service could not give its content. The message itself may yet come, with this id.
    is_placeholder: bool = False
    #: The webhook left out one of the contact's ids, which `Transport.identify` may find.
    needs_lookup: bool = False


@dataclass(frozen=True, kw_only=True)
class DeliveryReceipt(Event):
    """What became of a message that we sent."""

    message_id: str
    status: Literal["sent", "delivered", "read", "failed"]
    contact: Contact = Contact()
    #: `Outgoing.reference`, if the service gives it back.
    reference: str = ""
    error_code: str = ""
    error: str = ""
    #: It failed, and may work if it is sent again.
    is_transient: bool = False


@dataclass(frozen=True, kw_only=True)
class IdChange(Event):
    """A notice that the person who had the `old` ids now has the `new` ones."""

    id: str
    old: Contact
    new: Contact


@dataclass(frozen=True, kw_only=True)
class Oddity(Event):
    """An item that could not be understood. It is only recorded."""
