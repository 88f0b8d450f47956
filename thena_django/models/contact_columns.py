"""Who a run or conversation is for."""

from contextlib import AbstractContextManager

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from ..engine.ambient import ambient
from ..phones import digit_spellings, phone_digits

MAX_LENGTH = 255
#: Matches the rows whose contact columns say nothing of a person.
NAMES_NOBODY = models.Q(session_id="", phone_number="", contact_name="", user=None)


def phone_key(phone_number: str) -> str:
    """Return the last eight digits, which no country code or Brazilian ninth digit changes."""
    return phone_digits(phone_number)[-8:]


def canonical_phone(phone_number: str) -> str:
    """Return the digits of the number's shortest spelling."""
    return min(digit_spellings(phone_digits(phone_number)), key=len)


def is_same_phone(one: str, other: str) -> bool:
    """Return whether two full numbers are the same phone, however they are written."""
    return canonical_phone(one) == canonical_phone(other) != ""


class ContactColumns(models.Model):
    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    session_id = models.CharField(_("session"), max_length=MAX_LENGTH, blank=True)
    phone_number = models.CharField(_("phone"), max_length=MAX_LENGTH, blank=True)
    #: What searches for a phone number use.
    phone_key = models.CharField(max_length=8, blank=True, editable=False)
    contact_name = models.CharField(_("name"), max_length=MAX_LENGTH, blank=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("user"),
    )
    #: Staff play the contact, so it stays out of the inbox, the notices and the figures.
    is_playground = models.BooleanField(
        _("playground"), default=False, db_default=False, editable=False
    )

    class Meta:
        abstract = True

    def ambient(self) -> AbstractContextManager[None]:
        """Set the ambient values from this row. Load `user` with it, or this makes a query."""
        return ambient(
            session_id=self.session_id,
            phone_number=self.phone_number,
            contact_name=self.contact_name,
            tenant=self.tenant,
            user=self.user,
        )

    @property
    def contact_label(self) -> str:
        return self.contact_name or self.phone_number or self.session_id
