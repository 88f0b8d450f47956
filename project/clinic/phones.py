from thena_django import InvalidInput, phone_spellings

#: Brazil has no area code 00, so none of these numbers is anyone's.
MADE_UP_PREFIX = "+5500"


def as_dialled(phone: str) -> str:
    """With the ninth digit, which WhatsApp leaves out of many Brazilian mobile numbers."""
    try:
        return next(iter(phone_spellings(phone)), "")
    except InvalidInput:  # A user id, or a typing error for the form's validator to report.
        return phone
