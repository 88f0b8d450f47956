from django.apps import AppConfig
from django.db.models.signals import post_save
from django.utils.translation import gettext_lazy as _


class ClinicConfig(AppConfig):
    name = "project.clinic"
    verbose_name = _("Clinic")

    def ready(self) -> None:
        from thena_django import approval_requested

        from . import reminders, whatsapp

        # On every save, so that what staff book or move in the admin is reminded of too.
        post_save.connect(reminders.on_appointment_saved, "clinic.Appointment")
        post_save.connect(reminders.on_slot_saved, "clinic.Slot")
        approval_requested.connect(whatsapp.explain_the_wait)
