import re

#: Brazil has no area code 00, so none of these numbers is anyone's.
MADE_UP_PREFIX = "+5500"


def as_dialled(phone: str) -> str:
    """With the ninth digit, which WhatsApp leaves out of many Brazilian mobile numbers."""
    return re.sub(r"^(\+55\d\d)([6-9]\d{7})$", r"\g<1>9\2", phone)
