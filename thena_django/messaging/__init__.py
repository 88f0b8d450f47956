"""Inboxes: WhatsApp from webhook to reply, and handing a conversation to staff."""

from ..transports.base import OutcomeUnknown, Outgoing, Transport, TransportError
from ..transports.content import Buttons, Choice, Menu, Template, TemplateButton
from ..transports.events import Contact, DeliveryReceipt, Event, IdChange, Incoming, Media, Oddity
from ..transports.inboxes import UnknownInbox
from ..transports.whatsapp.evolution import Evolution
from ..transports.whatsapp.meta import MetaCloud
from .agent_content import attach, offer_choices, withdraw_choices
from .attachments import serve_attachment
from .contacts.lookup import afind_conversation, find_conversation
from .contacts.takeover import UnknownConversation
from .handoff import ahand_off, hand_off, hand_off_expired, handed_off, transfer_to_human
from .outbound import asend, send
from .staff import (
    ahand_back,
    amark_done,
    areply,
    aresend,
    atake_over,
    hand_back,
    mark_done,
    reply,
    resend,
    take_over,
)
from .teamwork import aadd_private_note, aassign, add_private_note, assign

__all__ = [
    "Buttons",
    "Choice",
    "Contact",
    "DeliveryReceipt",
    "Event",
    "Evolution",
    "IdChange",
    "Incoming",
    "Media",
    "Menu",
    "MetaCloud",
    "Oddity",
    "OutcomeUnknown",
    "Outgoing",
    "Template",
    "TemplateButton",
    "Transport",
    "TransportError",
    "UnknownConversation",
    "UnknownInbox",
    "aadd_private_note",
    "aassign",
    "add_private_note",
    "afind_conversation",
    "ahand_back",
    "ahand_off",
    "amark_done",
    "areply",
    "aresend",
    "asend",
    "assign",
    "atake_over",
    "attach",
    "find_conversation",
    "hand_back",
    "hand_off",
    "hand_off_expired",
    "handed_off",
    "mark_done",
    "offer_choices",
    "reply",
    "resend",
    "send",
    "serve_attachment",
    "take_over",
    "transfer_to_human",
    "withdraw_choices",
]
