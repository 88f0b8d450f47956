"""Who the site says a request is from."""

from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.http import HttpRequest
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_variables

from .conf import load
from .conf.section import Importable
from .engine.support.values import clean_identifier

_MAX_LENGTH = 255


@dataclass(frozen=True, kw_only=True)
class Identity:
    """What a chat's `IDENTIFY`, or `API_IDENTIFY`, returns. Tools trust all of it."""

    tenant: str = ""
    name: str = ""
    phone_number: str = ""
    #: The run's `data`.
    data: Any = field(default=None, repr=False)
    #: The site's own id of a person whom it signs in without Django's users. Only chats read it.
    id: str = ""

    def __post_init__(self) -> None:
        for name in ("tenant", "name", "phone_number", "id"):
            # None must not pass for "": a tenant that was not found would become a shared one.
            if not isinstance(value := getattr(self, name), str):
                raise TypeError(f"Identity's {name} must be a string, not {type(value).__name__}.")
            if len(value) > _MAX_LENGTH:
                raise ValueError(f"Identity's {name} is longer than {_MAX_LENGTH} characters.")
        object.__setattr__(self, "tenant", clean_identifier(self.tenant))


@sensitive_variables()
def ask_site(configured: Importable | None, key: str, request: HttpRequest) -> Identity:
    """Call the function that the setting `key` names. Raises PermissionDenied if it refuses."""
    if configured is None:
        return Identity()
    given = load(configured, key)(request)
    if given is None or given is False:
        raise PermissionDenied(_("This chat is not available to you."))
    if isinstance(given, dict):
        return Identity(**given)
    if not isinstance(given, Identity):
        raise ImproperlyConfigured(
            f"{key} returned a {type(given).__name__}. Write it with `def`, and return an "
            "Identity, or None to refuse."
        )
    return given
