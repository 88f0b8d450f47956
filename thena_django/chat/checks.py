"""System checks for `THENA["CHATS"]` and `THENA["API_IDENTIFY"]`."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings as site
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.urls import NoReverseMatch, reverse

from ..checks.messages import accepts, report, report_text
from ..conf import get_settings, load
from ..conf.chats import ChatSettings
from ..conf.section import Importable
from ..engine.definition.registry import find_workflow
from ..engine.errors import InvalidInput
from ..engine.state.user_code import is_async


@checks.register("thena_django")
def check_chats(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        settings = get_settings()
    except ImproperlyConfigured:
        return []  # The check of the settings as a whole reports this.
    return [
        *_check_function(settings.API_IDENTIFY, "THENA['API_IDENTIFY']", "request"),
        *(each for name, chat in settings.CHATS.items() for each in _problems_of(name, chat)),
    ]


@checks.register("thena_django", deploy=True)
def check_proxies(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        chats = get_settings().CHATS
    except ImproperlyConfigured:
        return []
    is_behind_proxy = site.SECURE_PROXY_SSL_HEADER or site.USE_X_FORWARDED_HOST
    return [
        report(
            "W402",
            f"The site seems to be behind a proxy, so all visitors of the chat {name!r} may share "
            "the limits of one address.",
            "Set its TRUSTED_PROXIES: to 0 if your server already puts the client in REMOTE_ADDR.",
        )
        for name, chat in chats.items()
        if is_behind_proxy and "TRUSTED_PROXIES" not in chat.model_fields_set
    ]


def _problems_of(name: str, chat: ChatSettings) -> Iterator[checks.CheckMessage]:
    key = f"THENA['CHATS'][{name!r}]"
    try:
        find_workflow(chat.WORKFLOW)
    except InvalidInput as error:
        yield report_text("E401", f"{key}['WORKFLOW']: {error}", "Register it.")
    yield from _check_function(chat.IDENTIFY, f"{key}['IDENTIFY']", "request")
    yield from _check_function(chat.CAPTCHA, f"{key}['CAPTCHA']", "request", "token")
    try:
        reverse("thena_django:chat:transcript", args=[name])
    except (NoReverseMatch, AttributeError):  # The latter when there is no ROOT_URLCONF.
        hint = 'Add path("thena/", include("thena_django.urls")) to urlpatterns.'
        yield report("W401", f"The chat {name!r} has no URL, so nobody can reach it.", hint)


def _check_function(
    configured: Importable | None, key: str, *parameters: str
) -> Iterator[checks.CheckMessage]:
    if configured is None:
        return
    try:
        function = load(configured, key)
    except ImproperlyConfigured as error:
        yield report("E402", str(error), "Correct the dotted path.")
        return
    if not callable(function) or is_async(function) or not accepts(function, len(parameters)):
        hint = f"Write it as `def function({', '.join(parameters)})`."
        yield report("E402", f"{key} is not a plain function with those parameters.", hint)
