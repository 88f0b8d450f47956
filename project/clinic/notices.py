"""What the clinic writes with no model, by Meta's code for the patient's language."""

from typing import Any

from django.conf import settings

from .models import Patient
from .phones import as_dialled

REMINDER = {
    "en_US": "A reminder of your appointment on {day} at {time} with {doctor}. See you then.",
    "pt_BR": "Lembrete da sua consulta em {day} às {time} com {doctor}. Até lá.",
}
AWAITING_APPROVAL = {
    "en_US": "At this short notice, the front desk has to approve a cancellation. "
    "We will answer here. A new message from you withdraws the request.",
    "pt_BR": "Com tão pouca antecedência, a recepção precisa aprovar o cancelamento. "
    "Responderemos por aqui. Uma nova mensagem sua retira o pedido.",
}


def language_of(phone: str, inbox: str) -> str:
    chosen = Patient.objects.filter(phone=as_dialled(phone)).values_list("language", flat=True)
    inboxes: Any = settings.THENA["INBOXES"]
    options = inboxes[inbox].get("OPTIONS", {})
    return chosen.first() or str(options.get("template_language", ""))


def worded(notice: dict[str, str], language: str) -> str:
    return notice.get(language, notice["en_US"])
