"""What a contact's phone shows, and what its owner can do."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from thena_django import RunHandle
from thena_django.messaging import find_conversation

from ..clinic import reminders
from ..clinic.models import Appointment, Patient
from ..clinic.phones import MADE_UP_PREFIX
from ..clinic.whatsapp import inbox_for
from .contacts import Persona
from .graph import VOICE_NOTE_SECONDS
from .models import Bubble, BubbleQuerySet
from .service import VOICE_NOTE_ID
from .webhooks import NotAccepted, Webhook

BUBBLES_SHOWN = 200
PLACE = {"latitude": -23.5874, "longitude": -46.6576, "name": "Parque Ibirapuera"}


class Impossible(Exception):
    """Its text is for the visitor."""


@dataclass(frozen=True)
class Phone:
    contact: Persona
    site_port: int

    @property
    def _bubbles(self) -> BubbleQuerySet:
        return Bubble.objects.filter(address=self.contact.address)

    def screen(self) -> dict[str, Any]:
        bubbles = list(self._bubbles.reverse()[:BUBBLES_SHOWN])[::-1]
        inbox = inbox_for(MADE_UP_PREFIX)
        conversation = find_conversation(inbox, self.contact.user_id) if inbox else None
        page = "admin:thena_django_conversation_change"
        return {
            "bubbles": [_shown(bubble) for bubble in bubbles],
            "isTyping": bool(bubbles and bubbles[-1].is_being_answered),
            "isHeld": bool(conversation and conversation.is_held),
            "adminUrl": reverse(page, args=[conversation.pk]) if conversation else None,
        }

    def write(self, text: str) -> None:
        self._send({"type": "text", "text": {"body": text}}, text=text)

    def share_location(self) -> None:
        self._send({"type": "location", "location": PLACE}, kind="location", text=PLACE["name"])

    def record_voice_note(self) -> None:
        audio = {"id": VOICE_NOTE_ID, "mime_type": "audio/wav", "voice": True}
        self._send(
            {"type": "audio", "audio": audio}, kind="voice", text=f"0:{VOICE_NOTE_SECONDS:02}"
        )

    def press(self, message_id: str, label: str) -> None:
        template = self._bubbles.filter(message_id=message_id).first()
        if template is None or label not in template.buttons:
            raise Impossible(_("This chat has no such button."))
        button = {"text": label, "payload": label}
        self._send({"type": "button", "button": button, "context": {"id": message_id}}, text=label)

    def choose(self, message_id: str, option_id: str) -> None:
        offer = self._bubbles.filter(message_id=message_id).first()
        options = {each["id"]: each for each in offer.options} if offer else {}
        if offer is None or (option := options.get(option_id)) is None:
            raise Impossible(_("This chat has no such button."))
        kind = "list_reply" if offer.list_label else "button_reply"
        reply = {"type": "interactive", "interactive": {"type": kind, kind: option}}
        shown = f"{option['title']}\n{option.get('description', '')}".strip()
        self._send(reply | {"context": {"id": message_id}}, text=shown)

    def bubble_with_file(self, message_id: str) -> Bubble | None:
        return self._bubbles.filter(message_id=message_id, upload__isnull=False).first()

    def read(self) -> None:
        if unread := list(self._bubbles.unread_by_contact()):
            Webhook(self.site_port, self.contact).post_read(unread)
            self._bubbles.filter(pk__in=[each.pk for each in unread]).update(read_at=timezone.now())

    @transaction.atomic
    def remind_now(self) -> None:
        """Send it early, and wake its run, which goes on to wait for the answer."""
        coming = Appointment.objects.active().upcoming().filter(patient__phone=self.contact.address)
        if not coming:
            raise Impossible(_("There is nothing to remind of. Book an appointment first."))
        if (reminded := next(filter(reminders.remind, coming), None)) is None:
            raise Impossible(_("The reminder has gone already, and is never sent twice."))
        for run_id in reminders.runs_of(reminded):
            RunHandle(run_id).wake()

    def _send(self, content: dict[str, Any], **shown: object) -> None:
        if self.contact.is_on_file:
            Patient.objects.get_or_create(
                phone=self.contact.address, defaults={"name": self.contact.name}
            )
        # Stored first, as the answer may come before the webhook's own.
        bubble = Bubble.objects.create(address=self.contact.address, is_from_contact=True, **shown)
        try:
            Webhook(self.site_port, self.contact).post_message(bubble, content)
        except NotAccepted:
            bubble.delete()
            raise
        self._bubbles.filter(pk=bubble.pk).update(delivered_at=timezone.now())


def _shown(bubble: Bubble) -> dict[str, Any]:
    return {
        "id": bubble.message_id,
        "isOwn": bubble.is_from_contact,
        "kind": bubble.kind,
        "text": bubble.text,
        "buttons": bubble.buttons,
        "options": bubble.options,
        "listLabel": bubble.list_label,
        "hasFile": bubble.upload_id is not None,
        "filename": bubble.filename,
        "time": f"{timezone.localtime(bubble.sent_at):%H:%M}",
        "status": bubble.status,
    }
