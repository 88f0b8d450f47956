from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .phones import as_dialled

#: With less notice than this, the front desk decides whether a patient may cancel.
CANCELLATION_NOTICE = timedelta(hours=48)


class Doctor(models.Model):
    name = models.CharField(_("name"), max_length=100, unique=True)
    specialty = models.CharField(_("specialty"), max_length=100)
    about = models.TextField(
        _("about"), blank=True, help_text=_("The assistant may tell this to any patient.")
    )

    class Meta:
        verbose_name = _("doctor")
        verbose_name_plural = _("doctors")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Patient(models.Model):
    """The agent knows a patient by phone. Staff link one to a user, for the chat page."""

    phone = models.CharField(
        _("phone"),
        max_length=16,
        unique=True,
        validators=[RegexValidator(r"^\+[0-9]{8,15}\Z", _("Write + and digits only."))],
        help_text=_("With the country code, such as +5511900000001."),
    )
    name = models.CharField(_("name"), max_length=255, blank=True)
    language = models.CharField(
        _("language"),
        max_length=5,
        blank=True,
        choices={"en_US": "English", "pt_BR": "Português"},
        help_text=_("Of reminders and notices. If empty, that of the clinic's template."),
    )
    user = models.OneToOneField(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        verbose_name=_("user"),
        help_text=_("This user books and cancels as the patient on the chat page."),
    )

    class Meta:
        verbose_name = _("patient")
        verbose_name_plural = _("patients")
        ordering = ["name", "phone"]

    def __str__(self) -> str:
        return self.name or self.phone

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.clean()
        super().save(*args, **kwargs)

    def clean(self) -> None:
        # One spelling, so that the unique phone also keeps one line from being two patients.
        self.phone = as_dialled(self.phone)


def _is_taken() -> Exists:
    return Exists(Appointment.objects.active().filter(slot=OuterRef("pk")))


class SlotQuerySet(models.QuerySet["Slot"]):
    def upcoming(self) -> "SlotQuerySet":
        return self.filter(starts_at__gt=timezone.now())

    def free(self) -> "SlotQuerySet":
        return self.upcoming().exclude(_is_taken())

    def with_is_taken(self) -> "SlotQuerySet":
        return self.annotate(is_taken=_is_taken())


class Slot(models.Model):
    doctor = models.ForeignKey(Doctor, models.CASCADE, verbose_name=_("doctor"))
    starts_at = models.DateTimeField(_("starts"), db_index=True)

    objects = SlotQuerySet.as_manager()

    class Meta:
        verbose_name = _("slot")
        verbose_name_plural = _("slots")
        ordering = ["starts_at", "doctor_id"]
        constraints = [
            models.UniqueConstraint(fields=["doctor", "starts_at"], name="clinic_slot_once")
        ]

    def __str__(self) -> str:
        return f"{timezone.localtime(self.starts_at):%Y-%m-%d %H:%M}, {self.doctor}"


class AppointmentQuerySet(models.QuerySet["Appointment"]):
    def active(self) -> "AppointmentQuerySet":
        return self.filter(cancelled_at=None)

    def upcoming(self) -> "AppointmentQuerySet":
        return self.filter(slot__starts_at__gt=timezone.now())

    def at_short_notice(self) -> "AppointmentQuerySet":
        return self.filter(slot__starts_at__lt=timezone.now() + CANCELLATION_NOTICE)

    def cancel(self) -> int:
        """Free their slots, and return how many were not cancelled already."""
        return self.active().update(cancelled_at=timezone.now())


class Appointment(models.Model):
    slot = models.ForeignKey(Slot, models.PROTECT, verbose_name=_("slot"))
    patient = models.ForeignKey(Patient, models.CASCADE, verbose_name=_("patient"))
    booked_at = models.DateTimeField(_("booked"), default=timezone.now, editable=False)
    cancelled_at = models.DateTimeField(_("cancelled"), null=True, blank=True)
    #: The start that the last reminder named. An appointment that is moved gets another.
    reminded_of = models.DateTimeField(null=True, blank=True, editable=False)
    #: The start that the patient said they would come to.
    confirmed_for = models.DateTimeField(null=True, blank=True, editable=False)

    objects = AppointmentQuerySet.as_manager()

    class Meta:
        verbose_name = _("appointment")
        verbose_name_plural = _("appointments")
        ordering = ["slot__starts_at", "pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["slot"],
                condition=Q(cancelled_at=None),
                name="clinic_no_double_booking",
                violation_error_message=_("That slot is taken."),
            )
        ]

    def __str__(self) -> str:
        return f"{self.patient}: {self.slot}"
