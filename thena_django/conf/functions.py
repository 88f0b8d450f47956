"""Loads the plain functions that settings name."""

from typing import Any

from django.core.exceptions import ImproperlyConfigured

from ..engine.state.user_code import is_async
from ..engine.support.secrets import Mask
from . import get_settings, load
from .section import Importable


def get_mask() -> Mask:
    mask: Mask = load_plain_function(get_settings().MASK_SECRETS, "THENA['MASK_SECRETS']")
    return mask


def load_plain_function(configured: Importable, key: str) -> Any:
    if not callable(function := load(configured, key)) or is_async(function):
        raise ImproperlyConfigured(
            f"{key}: {name_in_settings(configured)} is not a plain function. "
            "Write it with `def`; it is called on the event loop, so it must not block."
        )
    return function


def name_in_settings(configured: Importable) -> str:
    return repr(getattr(configured, "__name__", configured))
