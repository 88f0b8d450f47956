"""Who a run or conversation is for."""

import re
from contextlib import AbstractContextManager

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from ..engine.ambient import ambient

MAX_LENGTH = 255


def phone_digits(phone_number: str) -> str:
    return re.sub(r"[^0-9]", "", phone_number)


def phone_key(phone_number: str) -> str:
    """The last eight digits: the same with or without a country code or Brazil's ninth digit."""
    return phone_digits(phone_number)[-8:]


def phone_line(phone_number: str) -> str:
    """One spelling for a line that WhatsApp and the dialler write differently.

    They disagree about an extra digit in Brazil, Mexico and Argentina.
    """
    digits = re.sub(r"^(55\d\d)9([6-9]\d{7})$", r"\1\2", phone_digits(phone_number))
    return re.sub(r"^(?:(52)1|(54)9)(\d{10})$", r"\1\2\3", digits)


def is_same_phone(one: str, other: str) -> bool:
    """Whether two full numbers are one line, however they are punctuated."""
    return phone_line(one) == phone_line(other) != ""


class Contact(models.Model):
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
