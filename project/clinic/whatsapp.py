"""Which inbox reaches whom, and what the clinic says there while staff decide."""

from typing import Any

from django.conf import settings

from thena_django import send
from thena_django.models import Approval

from .notices import AWAITING_APPROVAL, language_of, worded
from .phones import MADE_UP_PREFIX

LIVE, SIMULATED = "clinic", "simulator"


def inbox_for(phone: str) -> str | None:
    """No made-up number is given to Meta, and no real patient's message to the simulator."""
    return _if_configured(SIMULATED if phone.startswith(MADE_UP_PREFIX) else LIVE)


def inbox_of(session_id: str) -> str | None:
    return _if_configured(session_id.partition(":")[0])


def shows_choices(session_id: str) -> bool:
    """Whether the patient is on WhatsApp or in the web chat, which show Markdown and lists."""
    return bool(inbox_of(session_id)) or session_id.startswith("chat.")


def _if_configured(inbox: str) -> str | None:
    return inbox if inbox in settings.THENA.get("INBOXES", {}) else None


def explain_the_wait(*, approval: Approval, **kwargs: Any) -> None:
    """A run that waits has no reply yet, and on WhatsApp nothing else shows that it waits."""
    run = approval.run
    if run.workflow == "clinic" and (inbox := inbox_of(run.session_id)):
        text = worded(AWAITING_APPROVAL, language_of(run.phone_number, inbox))
        send(inbox, run.session_id, text, idempotency_key=f"approval-{approval.pk}")
