"""System checks for `THENA["NOTICES"]`."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from django.core import checks
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.validators import validate_email

from ..conf import get_settings
from ..conf.notices import DestinationSettings
from ..engine.errors import did_you_mean
from ..transports.http import origin_of
from .kinds import KINDS
from .webhook import signing_key

_MAKE_SECRET = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'


@checks.register("thena_django")
def check_notices(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        settings = get_settings()
    except ImproperlyConfigured:
        return []  # The check of the settings as a whole reports this.
    problems: list[checks.CheckMessage] = [
        checks.Error(f"THENA['NOTICES'][{name!r}]{problem}", hint=hint, id=f"thena_django.{code}")
        for name, destination in settings.NOTICES.items()
        for code, problem, hint in _problems_of(destination)
    ]
    if settings.NOTICES and origin_of(settings.SITE_URL) is None:
        problems.append(
            checks.Error(
                "THENA['SITE_URL'] is not an http or https URL, so a notice can have no link.",
                hint="Set it to where staff reach the site, such as 'https://clinic.example'.",
                id="thena_django.E304",
            )
        )
    return problems


def _problems_of(destination: DestinationSettings) -> Iterator[tuple[str, str, str]]:
    for address in destination.EMAIL:
        if not _is_email(address):
            yield "E301", f"['EMAIL']: {address!r} is no address.", "Give bare addresses."
    if destination.URL and origin_of(destination.URL) is None:
        yield "E301", "['URL'] is not an http or https URL.", "Give one with no user or password."
    if destination.URL and not all(map(signing_key, destination.secrets or [""])):
        yield "E302", "['SECRET'] is not 'whsec_' and 24 to 64 bytes in base64.", _MAKE_SECRET
    for pattern in destination.EVENTS or ():
        if not pattern.startswith("site.") and not any(fnmatchcase(k, pattern) for k in KINDS):
            problem = f"['EVENTS']: {pattern!r} matches no kind of notice."
            yield "E303", problem, did_you_mean(pattern, KINDS)


def _is_email(address: str) -> bool:
    try:
        validate_email(address)
    except ValidationError:
        return False
    return True
