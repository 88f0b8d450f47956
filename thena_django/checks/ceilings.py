"""Checks that the spending ceilings can see what is spent."""

from collections.abc import Iterator
from contextlib import suppress

from django.core.checks import CheckMessage
from django.core.exceptions import ImproperlyConfigured

from ..conf import get_settings
from ..engine.definition.registry import registry
from ..engine.errors import DefinitionError
from ..engine.interpreter.model_call import declared_provider
from ..engine.llm.cost import unpriced_models
from ..engine.provider import Provider
from ..providers.lookup import provider_named
from .messages import report


def check_ceilings(**kwargs: object) -> list[CheckMessage]:
    try:
        settings = get_settings()
    except ImproperlyConfigured:
        return []  # Reported by the check of settings.
    providers = _known_providers() if settings.CEILINGS.is_set else ()
    models = {model for each in providers for model in unpriced_models(each, settings.PRICES)}
    return [
        report(
            "W040",
            f"The model {model!r} has no price, so THENA['CEILINGS'] leaves its calls out.",
            f"Add {model!r}: {{'input': ..., 'output': ...}} to THENA['PRICES'], in dollars for "
            "a million tokens.",
        )
        for model in sorted(filter(None, models))
    ]


def _known_providers() -> Iterator[Provider]:
    """Those of the settings and of the agents. A factory's are not known yet."""
    for alias in get_settings().PROVIDERS:
        with suppress(Exception):  # Reported by the check of that alias.
            yield provider_named(alias)
    for registration in list(registry.values()):
        with suppress(DefinitionError):
            declared = map(declared_provider, registration.outline.agents)
            yield from (each for each in declared if isinstance(each, Provider))
