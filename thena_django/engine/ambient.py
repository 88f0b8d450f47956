"""Who the run is for. Tools read these values, so the model never chooses them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .errors import MissingAmbientValue

_session_id: ContextVar[str] = ContextVar("session_id", default="")
_phone_number: ContextVar[str] = ContextVar("phone_number", default="")
_contact_name: ContextVar[str] = ContextVar("contact_name", default="")
_tenant: ContextVar[str] = ContextVar("tenant", default="")
_user: ContextVar[Any] = ContextVar("user", default=None)
#: The run's priority, and whether a contact waits for it. It orders calls to a busy provider.
urgency: ContextVar[tuple[int, bool]] = ContextVar("urgency", default=(0, False))
current_urgency = urgency.get


def _read(variable: ContextVar[str], required: bool) -> str:
    value = variable.get()
    if required and not value:
        raise MissingAmbientValue(
            f"There is no {variable.name} here. Pass {variable.name}= to run() or start(), "
            f"or use `with ambient({variable.name}=...)` in a test."
        )
    return value


def current_session(*, required: bool = False) -> str:
    """The run's session id, or "". With `required`, an empty one raises."""
    return _read(_session_id, required)


def current_phone(*, required: bool = False) -> str:
    """The contact's phone number, or "". With `required`, an empty one raises."""
    return _read(_phone_number, required)


def current_name(*, required: bool = False) -> str:
    """The contact's name, or "". With `required`, an empty one raises."""
    return _read(_contact_name, required)


def current_tenant(*, required: bool = False) -> str:
    """The run's tenant, or "". With `required`, an empty one raises."""
    return _read(_tenant, required)


def current_user(*, required: bool = False) -> Any:
    """The run's Django user, or None. It is loaded with the run, so this makes no query."""
    user = _user.get()
    if required and user is None:
        raise MissingAmbientValue("There is no user here. Pass user= to run() or start().")
    return user


async def acurrent_user(*, required: bool = False) -> Any:
    """The async twin of `current_user`."""
    return current_user(required=required)


@contextmanager
def ambient(
    *,
    session_id: str = "",
    phone_number: str = "",
    contact_name: str = "",
    tenant: str = "",
    user: Any = None,
) -> Iterator[None]:
    """Set every ambient value for a block. Those left out are empty, never inherited."""
    tokens = [
        _session_id.set(session_id),
        _phone_number.set(phone_number),
        _contact_name.set(contact_name),
        _tenant.set(tenant),
        _user.set(user),
    ]
    try:
        yield
    finally:
        for token in tokens:
            token.var.reset(token)
