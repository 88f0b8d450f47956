"""What the clinic writes with no model, by Meta's code for the patient's language."""

from typing import Any

from django.conf import settings

from .models import Patient
from .phones import as_dialled

REMINDER = {
    "en_US": "A reminder of your appointment on {day} at {time} with {doctor}. See you then.",
    "pt_BR": "Lembrete da sua consulta em {day} às {time} com {doctor}. Até lá.",
}
CANCELLED_BY_STAFF = {
    "en_US": "The clinic has cancelled your appointment on {day} at {time} with {doctor}. "
    "Reply here to book another.",
    "pt_BR": "A clínica cancelou sua consulta em {day} às {time} com {doctor}. "
    "Responda aqui para marcar outra.",
}
AWAITING_APPROVAL = {
    "en_US": "At this short notice, the front desk has to approve a cancellation. "
    "We will answer here. Until then, your appointment stands.",
    "pt_BR": "Com tão pouca antecedência, a recepção precisa aprovar o cancelamento. "
    "Responderemos por aqui. Até lá, sua consulta está mantida.",
}
BOOKED = {
    "en_US": "You are booked for {at:%d/%m} at {at:%H:%M} with {doctor}.",
    "pt_BR": "Sua consulta está marcada para {at:%d/%m} às {at:%H:%M} com {doctor}.",
}
CANCELLED = {
    "en_US": "Your appointment on {at:%d/%m} at {at:%H:%M} with {doctor} is cancelled.",
    "pt_BR": "Sua consulta de {at:%d/%m} às {at:%H:%M} com {doctor} foi cancelada.",
}


def language_of(phone: str, inbox: str | None) -> str:
    chosen = Patient.objects.filter(phone=as_dialled(phone)).values_list("language", flat=True)
    inboxes: Any = settings.THENA.get("INBOXES", {})
    options = inboxes[inbox].get("OPTIONS", {}) if inbox else {}
    return chosen.first() or str(options.get("template_language", ""))


def worded(notice: dict[str, str], language: str) -> str:
    return notice.get(language, notice["en_US"])
