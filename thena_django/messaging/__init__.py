"""Inboxes: WhatsApp from webhook to reply, and handing a conversation to staff."""

from .addressing import afind_conversation, find_conversation
from .attachments import serve_attachment
from .events import Contact, DeliveryReceipt, Event, IdChange, Incoming, Media, Oddity
from .handing_off import ahand_off, hand_off, handed_off, transfer_to_human
from .holds import UnknownConversation
from .inboxes import UnknownInbox
from .sending import asend, send
from .staff import ahand_back, areply, aresend, atake_over, hand_back, reply, resend, take_over
from .transport import OutcomeUnknown, Outgoing, Template, Transport, TransportError
from .transports.evolution import Evolution
from .transports.meta import MetaCloud

__all__ = [
    "Contact",
    "DeliveryReceipt",
    "Event",
    "Evolution",
    "IdChange",
    "Incoming",
    "Media",
    "MetaCloud",
    "Oddity",
    "OutcomeUnknown",
    "Outgoing",
    "Template",
    "Transport",
    "TransportError",
    "UnknownConversation",
    "UnknownInbox",
    "afind_conversation",
    "ahand_back",
    "ahand_off",
    "areply",
    "aresend",
    "asend",
    "atake_over",
    "find_conversation",
    "hand_back",
    "hand_off",
    "handed_off",
    "reply",
    "resend",
    "send",
    "serve_attachment",
    "take_over",
    "transfer_to_human",
]
