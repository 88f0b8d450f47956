"""The people whom a visitor can play.

Their numbers are made from a secret in the browser's cookie. No request names a number or a
conversation, so nobody can open another visitor's chat, or a real patient's.
"""

from dataclasses import dataclass

from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from ..clinic.phones import MADE_UP_PREFIX, as_dialled

USER_ID_PREFIX = "BR.simulated"


@dataclass(frozen=True)
class Persona:
    key: str
    name: str
    about: str
    user_id: str
    #: As WhatsApp reports it, or "" if it is hidden.
    phone: str
    is_on_file: bool = False

    @property
    def address(self) -> str:
        return as_dialled(self.phone) or self.user_id


def contacts_of(secret: str) -> dict[str, Persona]:
    def make(key: str, name: str, about: str, prefix: str | None, **more: bool) -> Persona:
        digest = salted_hmac(__name__, f"{secret} {key}", algorithm="sha256").hexdigest()
        phone = f"{MADE_UP_PREFIX}{prefix}{int(digest, 16) % 10**7:07}" if prefix else ""
        return Persona(key, name, about, f"{USER_ID_PREFIX}{digest[:20]}", phone, **more)

    contacts = [
        make(
            "ana", "Ana Souza", _("On file. WhatsApp drops her ninth digit."), "8", is_on_file=True
        ),
        make("bruno", "Bruno Alves", _("A number that the clinic has never seen."), "97"),
        make("clara", "Clara Nunes", _("Hides her phone number."), None),
    ]
    return {contact.key: contact for contact in contacts}
