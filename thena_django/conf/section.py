"""The base class of every part of the `THENA` setting."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from ..engine.errors import did_you_mean

#: A dotted path, or the object itself.
Importable = str | Callable[..., Any]


class Section(BaseModel):
    """A dict of settings in which a misspelt key is an error that names the nearest right one."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"There is no key {key!r}. {did_you_mean(key, cls.model_fields)}")
        return given
