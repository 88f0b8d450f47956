"""Who is writing in the web chat. The phone comes from the server, never from the browser."""

import secrets

from django.conf import settings
from django.http import HttpRequest

from thena_django import Identity

from .models import Patient
from .phones import MADE_UP_PREFIX

NAMES = ["Ana Souza", "Bruno Alves", "Clara Nunes", "Diego Rocha", "Elisa Prado", "Felipe Dias"]


def identify(request: HttpRequest) -> Identity | None:
    """Return the patient whom staff linked to the user. Anyone else is refused in production."""
    if request.user.is_authenticated:
        patient = Patient.objects.filter(user=request.user).first()
        if patient:
            return Identity(name=patient.name, phone_number=patient.phone)
    return _made_up(request) if settings.CLINIC_DEMO_PATIENTS else None


def _made_up(request: HttpRequest) -> Identity:
    """So that trying the demo needs no sign-up. A real site leaves this out."""
    if request.method == "POST":  # One who only reads gets no session.
        phone = f"{MADE_UP_PREFIX}{secrets.randbelow(10**11):011}"
        request.session.setdefault(
            "patient", {"name": secrets.choice(NAMES), "phone_number": phone}
        )
    return Identity(**request.session.get("patient", {}))
