"""Made-up patients, so that trying the demo needs no sign-up. A real site leaves this file out."""

import secrets

from django.conf import settings
from django.contrib import admin
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse

from .models import Patient
from .phones import MADE_UP_PREFIX

NAMES = ["Ana Souza", "Bruno Alves", "Clara Nunes", "Diego Rocha", "Elisa Prado", "Felipe Dias"]


@transaction.atomic
def enrol(request: HttpRequest) -> Patient:
    """Make the visitor a new patient, signed in as a new user if they had none."""
    if not isinstance(user := request.user, User):
        user = User.objects.create_user(f"visitor-{secrets.token_hex(6)}")
        login(request, user)
    phone = f"{MADE_UP_PREFIX}{secrets.randbelow(10**11):011}"
    made_up = {"phone": phone, "name": secrets.choice(NAMES)}
    return Patient.objects.get_or_create(user=user, defaults=made_up)[0]


def admin_login(request: HttpRequest) -> HttpResponse:
    """One browser has one user, so a visitor who signs in as staff takes their chat along."""
    before = request.user.pk
    response = admin.site.login(request)
    after = request.user.pk
    if settings.CLINIC_DEMO_PATIENTS and before and after and before != after:
        _move_patient(before, after)
    return response


@transaction.atomic
def _move_patient(from_user: int, to_user: int) -> None:
    made_up = Patient.objects.filter(phone__startswith=MADE_UP_PREFIX)
    if (moving := made_up.filter(user=from_user)).exists():
        made_up.filter(user=to_user).update(user=None)
        if not Patient.objects.filter(user=to_user).exists():
            moving.update(user=to_user)
