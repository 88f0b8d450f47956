from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from . import reminders
from .models import Appointment, Doctor, Patient, Slot

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin


@admin.register(Doctor)
class DoctorAdmin(ModelAdmin):
    list_display = ["name", "specialty"]
    search_fields = ["name", "specialty"]


@admin.register(Patient)
class PatientAdmin(ModelAdmin):
    list_display = ["__str__", "phone", "user"]
    list_select_related = ["user"]
    search_fields = ["name", "phone"]
    autocomplete_fields = ["user"]


@admin.register(Slot)
class SlotAdmin(ModelAdmin):
    list_display = ["starts_at", "doctor", "is_taken"]
    list_filter = ["doctor"]
    date_hierarchy = "starts_at"
    search_fields = ["doctor__name", "doctor__specialty"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Slot]:
        return Slot.objects.with_is_taken().select_related("doctor")

    @admin.display(description=_("taken"), boolean=True, ordering="is_taken")
    def is_taken(self, slot: Any) -> bool:
        return bool(slot.is_taken)


@admin.register(Appointment)
class AppointmentAdmin(ModelAdmin):
    list_display = ["id", "slot", "patient", "status"]
    list_display_links = ["id", "slot"]
    list_filter = ["slot__doctor", ("cancelled_at", admin.EmptyFieldListFilter)]
    list_select_related = ["slot__doctor", "patient"]
    date_hierarchy = "slot__starts_at"
    search_fields = ["=id", "patient__name", "patient__phone"]
    autocomplete_fields = ["slot", "patient"]
    readonly_fields = ["booked_at"]
    actions = ["cancel"]

    @admin.display(description=_("status"), ordering="cancelled_at")
    def status(self, appointment: Appointment) -> str:
        if appointment.cancelled_at:
            return str(_("Cancelled"))
        is_confirmed = appointment.confirmed_for == appointment.slot.starts_at
        return str(_("Confirmed") if is_confirmed else _("Booked"))

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        was_active = change and form.initial["cancelled_at"] is None
        super().save_model(request, obj, form, change)
        if was_active and obj.cancelled_at:
            self._tell_patient(request, obj)

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.delete_queryset(request, Appointment.objects.filter(pk=obj.pk))

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        for appointment in list(queryset):
            if Appointment.objects.filter(pk=appointment.pk).cancel():
                self._tell_patient(request, appointment)
            appointment.delete()

    @admin.action(description=_("Cancel selected appointments"), permissions=["change"])
    def cancel(self, request: HttpRequest, appointments: Any) -> None:
        count = 0
        for appointment in appointments.active():
            with transaction.atomic():  # The patient is told once, and only if it is so.
                if Appointment.objects.filter(pk=appointment.pk).cancel():
                    self.log_change(request, appointment, str(_("Cancelled.")))
                    self._tell_patient(request, appointment)
                    count += 1
        text = ngettext("%d appointment was cancelled.", "%d appointments were cancelled.", count)
        self.message_user(request, text % count)

    def _tell_patient(self, request: HttpRequest, appointment: Appointment) -> None:
        is_coming = appointment.slot.starts_at > timezone.now()
        if is_coming and not reminders.tell_of_cancellation(appointment):
            text = _("No inbox reaches %s. Tell them of the cancellation yourself.")
            self.message_user(request, text % appointment.patient, messages.WARNING)
