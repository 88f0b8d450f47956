"""Spell a phone number in each way that it can be written.

WhatsApp and the dialler disagree about an extra digit in Brazil, Mexico and Argentina. This needs
no models, so that a site's own models can use it.
"""

import re

from .engine.errors import InvalidInput

#: What comes before the extra digit, the digit, and what comes after it.
_EXTRA_DIGITS = (
    (r"55\d\d", "9", r"[6-9]\d{7}"),
    (r"52", "1", r"\d{10}"),
    (r"54", "9", r"\d{10}"),
)
#: Mexico's extra digit is no longer dialled.
_SHORT_IS_DIALLED = "52"


def phone_spellings(phone_number: str) -> tuple[str, ...]:
    """Return each spelling of this number as `+` and digits, whichever of them is given.

    The first is how a mobile is dialled. "" has none, so that `phone__in=` matches nobody.
    """
    if phone_number == "":
        return ()
    if not (digits := full_number_digits(phone_number)):
        raise InvalidInput(
            "phone_number must have '+' and its country code, such as '+5511900000001'."
        )
    return tuple(f"+{each}" for each in digit_spellings(digits))


def full_number_digits(phone_number: object) -> str:
    """Return the digits of an international number, or "" for anything else.

    It needs a "+": a national number would pass for one of another country.
    """
    if not (isinstance(phone_number, str) and re.fullmatch(r"\s*\+[0-9\s().-]+", phone_number)):
        return ""
    digits = phone_digits(phone_number)
    return digits if re.fullmatch(r"[1-9][0-9]{6,14}", digits) else ""


def phone_digits(phone_number: str) -> str:
    return re.sub(r"[^0-9]", "", phone_number)


def digit_spellings(digits: str) -> tuple[str, ...]:
    for before, extra, after in _EXTRA_DIGITS:
        if found := re.fullmatch(f"({before}){extra}?({after})", digits):
            long, short = extra.join(found.groups()), "".join(found.groups())
            return (short, long) if before == _SHORT_IS_DIALLED else (long, short)
    return (digits,)
