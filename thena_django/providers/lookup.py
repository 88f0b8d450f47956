"""Finds the provider that an agent names."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..conf import build_backend, from_settings, get_settings
from ..engine.errors import DefinitionError, did_you_mean
from ..engine.provider import Provider
from .fallback import FallbackProvider

# Not a ContextVar: a test's replacement must reach workers on other threads.
_replacements: list[Provider | Mapping[str, Provider]] = []


def resolve_provider(chosen: str | Provider) -> Provider:
    for replacement in reversed(_replacements):
        if isinstance(replacement, Provider):
            return replacement
        if isinstance(chosen, str) and chosen in replacement:
            return replacement[chosen]
    return provider_named(chosen) if isinstance(chosen, str) else chosen


@contextmanager
def replace_providers(replacement: Provider | Mapping[str, Provider]) -> Iterator[None]:
    """Stand in for every provider or, given a mapping, for those aliases."""
    _replacements.append(replacement)
    try:
        yield
    finally:
        _replacements.remove(replacement)


@from_settings
def provider_named(alias: str) -> Provider:
    aliases = [alias]
    first = build_provider(alias)
    others = []
    while fallback := get_settings().PROVIDERS[aliases[-1]].FALLBACK:
        if fallback in aliases:  # Two providers may name each other.
            break
        aliases.append(fallback)
        others.append(build_provider(fallback))
    return FallbackProvider(first, *others) if others else first


def build_provider(alias: str) -> Provider:
    """The provider under `alias`, without its fallbacks."""
    configured = get_settings().PROVIDERS
    if alias not in configured:
        hint = did_you_mean(alias, configured) if configured else "Add it to your settings."
        raise DefinitionError(f"THENA['PROVIDERS'] has no alias {alias!r}.", hint)
    provider: Provider = build_backend(
        configured[alias], Provider, f"THENA['PROVIDERS'][{alias!r}]"
    )
    return provider
