"""Checks of the `THENA` setting, and of what it names."""

from collections.abc import Callable, Iterator
from functools import partial

from django.core.checks import CheckMessage
from django.core.exceptions import ImproperlyConfigured
from django.core.files.storage import storages

from ..conf import Settings, get_settings, load
from ..conf.functions import get_mask
from ..engine.definition.middleware import call_innermost
from ..engine.errors import did_you_mean
from ..engine.support.secrets import mask_secrets, summarise_error
from ..execution.host import get_run_scope, load_listener, load_middleware
from ..providers.lookup import build_provider
from .messages import report, report_text


def check_settings(**kwargs: object) -> list[CheckMessage]:
    try:
        settings = get_settings()
    except ImproperlyConfigured as error:
        hint = "Correct it in your settings."
        return [report_text("E001", line, hint) for line in str(error).splitlines()]
    return [*_check_named_code(settings), *_check_providers(settings), *_check_storage(settings)]


def _check_named_code(settings: Settings) -> Iterator[CheckMessage]:
    loaders: list[tuple[str, Callable[[], object]]] = [
        *(("MIDDLEWARE", partial(load_middleware, m, call_innermost)) for m in settings.MIDDLEWARE),
        *(("LISTENERS", partial(load_listener, each)) for each in settings.LISTENERS),
        ("MASK_SECRETS", get_mask),
        ("RUN_SCOPE", get_run_scope),
    ]
    if policy := settings.ACCESS_POLICY:
        loaders.append(("ACCESS_POLICY", partial(load, policy, "THENA['ACCESS_POLICY']")))
    for key, loader in loaders:
        try:
            loader()
        except Exception as error:
            yield _report_failure("E003", f"THENA[{key!r}]", error)


def _check_providers(settings: Settings) -> Iterator[CheckMessage]:
    yield from _check_alias("THENA['JUDGE_PROVIDER']", settings.JUDGE_PROVIDER, settings)
    for alias, configured in settings.PROVIDERS.items():
        key = f"THENA['PROVIDERS'][{alias!r}]"
        yield from _check_alias(f"{key}['FALLBACK']", configured.FALLBACK, settings)
        try:
            problems = build_provider(alias).check()
        except Exception as error:
            yield _report_failure("E004", key, error)
            continue
        # Warnings: these values tend to come from the environment, which `migrate` may lack.
        for text in problems:
            yield report_text("W001", f"{key}: {text}", "Correct its OPTIONS.")


def _check_alias(key: str, alias: str | None, settings: Settings) -> Iterator[CheckMessage]:
    if alias and alias not in settings.PROVIDERS:
        problem = f"{key} is {alias!r}, which is no alias."
        yield report("E005", problem, did_you_mean(alias, settings.PROVIDERS))


def _check_storage(settings: Settings) -> Iterator[CheckMessage]:
    if not (alias := settings.FILE_STORAGE):
        return
    if alias not in storages.backends:
        problem = f"THENA['FILE_STORAGE'] is {alias!r}, which is no alias in STORAGES."
        yield report("E006", problem, did_you_mean(alias, storages.backends))
        return
    try:
        storages[alias]
    except Exception as error:
        problem = f"STORAGES[{alias!r}] could not be set up: {summarise_error(error, mask_secrets)}"
        yield report("E006", problem, "Correct its BACKEND or OPTIONS.")


def _report_failure(code: str, key: str, error: Exception) -> CheckMessage:
    if isinstance(error.__cause__, ImportError):
        hint = "Correct the dotted path, or install the package."
        return report("E002", f"{str(error).removesuffix('.')}.", hint)
    if isinstance(error, ImproperlyConfigured):
        return report_text(code, str(error), "Correct it in your settings.")
    problem = f"{key} could not be set up: {summarise_error(error, mask_secrets)}"
    return report(code, problem, "Correct the setting, or the code that it names.")
