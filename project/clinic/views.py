"""The chat pages. They start runs, and the browser follows and steers those through the API.

The API would let a patient start a run only as a user, with no phone. Here the phone comes from
the patient record that staff linked to that user, and never from the request.
"""

from datetime import timedelta
from typing import Any, ClassVar

from django import forms
from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.decorators import method_decorator
from django.utils.translation import gettext_lazy as _
from django.views import View
from django.views.decorators.cache import never_cache

from thena_django import ThenaError, start
from thena_django.models import Run

from . import demo_patients, history
from .models import Patient

MAX_MESSAGE_LENGTH = 2000
MAX_MESSAGES_A_MINUTE = 20


class MessageForm(forms.Form):
    message = forms.CharField(max_length=MAX_MESSAGE_LENGTH)
    #: Chosen by the page, so that sending again after a lost answer starts no second run.
    key = forms.CharField(max_length=100, required=False)


class Chat(View):
    workflow: ClassVar[str]
    template_name: ClassVar[str]

    @method_decorator(never_cache)
    def get(self, request: HttpRequest) -> HttpResponse:
        patient = _patient_of(request)
        if patient is None and not settings.CLINIC_DEMO_PATIENTS:
            if request.user.is_anonymous:
                return redirect_to_login(request.get_full_path())
            return render(request, "clinic/no_patient.html", status=403)
        chat = history.chat(self.session_id(patient)) if patient else history.EMPTY
        if "news" in request.GET:
            return JsonResponse(chat)
        context: dict[str, Any] = {
            "patient": patient,
            "chat": chat,
            "max_length": MAX_MESSAGE_LENGTH,
            "uses_stand_in": settings.CLINIC_USES_STAND_IN,
            "links_to_admin": settings.CLINIC_DEMO_PATIENTS
            or request.user.has_perm("thena_django.view_run"),
        }
        return render(request, self.template_name, context)

    def post(self, request: HttpRequest) -> HttpResponse:
        if not (form := MessageForm(request.POST)).is_valid():
            problems = (str(error) for errors in form.errors.values() for error in errors)
            return _refuse(" ".join(problems), 400)
        if (patient := _patient_of(request)) is None:
            if not settings.CLINIC_DEMO_PATIENTS:
                return _refuse(_("Sign in as a patient of the clinic first."), 403)
            patient = demo_patients.enrol(request)
        if _is_too_fast(patient):
            return _refuse(_("Too many messages. Try again in a minute."), 429)
        try:
            handle = start(
                self.workflow,
                form.cleaned_data["message"],
                session_id=self.session_id(patient),
                phone_number=patient.phone,
                contact_name=patient.name,
                user=patient.user,
                idempotency_key=form.cleaned_data["key"] or None,
            )
        except ThenaError as error:
            return _refuse(error, 400)
        return JsonResponse({"id": handle.run_id, "patient": str(patient)}, status=202)

    def session_id(self, patient: Patient) -> str:
        return f"web:{self.workflow}:{patient.pk}"


class ReceptionChat(Chat):
    workflow = "clinic"
    template_name = "clinic/reception.html"


class LeafletChat(Chat):
    workflow = "leaflet"
    template_name = "clinic/leaflets.html"


def _patient_of(request: HttpRequest) -> Patient | None:
    if not request.user.is_authenticated:
        return None
    return Patient.objects.filter(user=request.user).first()


def _is_too_fast(patient: Patient) -> bool:
    since = timezone.now() - timedelta(minutes=1)
    recent = Run.objects.filter(user=patient.user, created_at__gt=since)
    return recent.count() >= MAX_MESSAGES_A_MINUTE


def _refuse(reason: object, status: int) -> JsonResponse:
    return JsonResponse({"error": str(reason)}, status=status)
