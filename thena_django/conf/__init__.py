"""The `THENA` setting, validated, with a default for every key."""

import inspect
from collections.abc import Callable
from decimal import Decimal
from functools import wraps
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from ..engine.errors import did_you_mean
from .ceilings import CeilingSettings
from .chats import RATE_PATTERN, MessageLimits, WebChatSettings
from .memory import MemorySettings
from .messaging import MessagingSettings, OutageWait
from .notices import NoticeSettings
from .schedules import ScheduleName, ScheduleSettings
from .section import Importable, Section

T = TypeVar("T")


class ProviderSettings(Section):
    BACKEND: Importable = "thena_django.providers.OpenAIProvider"
    OPTIONS: dict[str, Any] = Field(default={}, repr=False)
    #: The alias to call when this provider is down.
    FALLBACK: str = ""


class PriceSettings(Section):
    """US dollars for a million tokens."""

    input: Decimal = Field(ge=0)
    output: Decimal = Field(ge=0)
    cached_input: Decimal | None = Field(default=None, ge=0)
    cache_write: Decimal | None = Field(default=None, ge=0)


class Settings(MemorySettings, MessagingSettings, NoticeSettings, WebChatSettings):
    PROVIDERS: dict[str, ProviderSettings] = {}
    PRICES: dict[str, PriceSettings] = {}
    #: The alias that judges test cases' rubrics. With "", the workflow's own provider does.
    JUDGE_PROVIDER: str = ""
    CEILINGS: CeilingSettings = CeilingSettings()
    SCHEDULES: dict[ScheduleName, ScheduleSettings] = {}
    MIDDLEWARE: list[Importable] = []
    LISTENERS: list[Importable] = []
    RECORD_STEPS: bool = True
    #: Whether OpenTelemetry's spans hold messages, tools' arguments and results, and errors' texts.
    TRACE_CONTENT: bool = False
    #: Whether a run's span holds the contact's phone, name, session id and user.
    TRACE_CONTACT: bool = False
    MASK_SECRETS: Importable = "thena_django.mask_secrets"
    RUN_SCOPE: Importable | None = None
    ACCESS_POLICY: Importable | None = None

    EMBEDDED_WORKER: bool = True
    MAX_CONCURRENT_RUNS: PositiveInt = 200
    #: Results of replays that a worker works on at once, beside its runs. With 0 it takes none.
    MAX_CONCURRENT_REPLAYS: NonNegativeInt = 4
    TOOL_THREADS: PositiveInt = 16
    LEASE_SECONDS: PositiveFloat = 30
    POLL_SECONDS: PositiveFloat = 1
    DRAIN_SECONDS: NonNegativeFloat = 20
    APPROVAL_SECONDS: PositiveFloat = 24 * 60 * 60
    #: How long an event is kept for a wait that has not begun.
    KEEP_EVENT_SECONDS: PositiveFloat = 24 * 60 * 60
    BUSY_WAIT_SECONDS: NonNegativeFloat = 10
    #: How long a run waits for a provider that is down. With 0, it fails at once.
    OUTAGE_WAIT_SECONDS: OutageWait = 0
    #: How long sync code waits for a thread while none comes free.
    THREAD_WAIT_SECONDS: PositiveFloat = 120
    MAX_STUCK_THREADS: NonNegativeInt = 32
    MAX_BLOCKED_SECONDS: PositiveFloat = 60

    #: Runs that one ordinary user may start over HTTP or a socket; None for no limit.
    USER_RATE_LIMIT: str | None = Field(default="60/m", pattern=RATE_PATTERN)
    #: Sockets, event streams and long polls that one user has open in a process.
    MAX_WATCHERS_PER_USER: PositiveInt = 100
    #: The same for a user with `act_as`, who may watch for many contacts.
    MAX_WATCHERS_PER_BACKEND: PositiveInt = 5_000
    MAX_MESSAGE_LENGTH: PositiveInt = 100_000
    MAX_DATA_BYTES: PositiveInt = 256 * 1024
    MAX_JSON_DEPTH: int = Field(default=64, ge=1, le=100)
    MAX_QUEUED_RUNS: PositiveInt = 100
    MAX_KEPT_EVENTS: PositiveInt = 100
    MAX_BATCH_RUNS: PositiveInt = 100_000
    #: Of one replay: its runs and test cases, times its repeats.
    MAX_REPLAY_RESULTS: PositiveInt = 10_000
    MAX_SUBWORKFLOW_DEPTH: PositiveInt = 8
    MAX_TOOL_RESULT_LENGTH: PositiveInt = 100_000
    MAX_CALLS_PER_ANSWER: PositiveInt = 256

    #: Images and PDFs in one message, and in one request to a model.
    MAX_FILES: PositiveInt = 20
    #: Of those files together. In base64, the default stays under the vendors' 32 MB a request.
    MAX_FILE_BYTES: PositiveInt = 20 * 1024 * 1024
    #: An alias of `STORAGES`. With None, files stay in the database.
    FILE_STORAGE: str | None = None

    def message_limits(self, chat: str) -> MessageLimits:
        """Return a chat's limits on one message, within those of the whole site."""
        own, keys = self.CHATS[chat], ("MAX_MESSAGE_LENGTH", "MAX_FILES", "MAX_FILE_BYTES")
        return MessageLimits(*(min(getattr(own, key), getattr(self, key)) for key in keys))


_derived: dict[object, Any] = {}
_MISSING = object()


def from_settings(function: Callable[..., T]) -> Callable[..., T]:
    """Cache what `function` builds from settings, until a test changes them."""

    @wraps(function)
    def cached(*args: object) -> T:
        value: T = _derived.get(key := (function, args), _MISSING)
        if value is _MISSING:
            value = _derived.setdefault(key, function(*args))
        return value

    return cached


@receiver(setting_changed)
def _forget_settings(*, setting: str, **kwargs: object) -> None:
    if setting == "THENA":
        _derived.clear()


@from_settings
def get_settings() -> Settings:
    try:
        return Settings.model_validate(getattr(settings, "THENA", {}))
    except ValidationError as error:
        problems = [
            "THENA{}: {}".format(
                "".join(f"[{key!r}]" for key in item["loc"]),
                item["msg"].removeprefix("Value error, "),
            )
            for item in error.errors(include_input=False)
        ]
        raise ImproperlyConfigured("\n".join(problems)) from None


def load(value: Importable, key: str) -> Any:
    """Import the object that a setting names. `key` is the setting as an error should spell it."""
    if not isinstance(value, str):
        return value
    try:
        return import_string(value)
    except ImportError as error:
        raise ImproperlyConfigured(f"{key}: {value!r} cannot be imported: {error}") from error


def build_backend(configured: Any, base: type, key: str) -> Any:
    """An instance of a section's BACKEND, which must be a `base`, made with its OPTIONS."""
    backend, options = load(configured.BACKEND, f"{key}['BACKEND']"), configured.OPTIONS
    signature = inspect.signature(backend)
    try:
        signature.bind(**options)
    except TypeError as error:
        problem = f"{error}."
        if unknown := [name for name in options if name not in signature.parameters]:
            hint = did_you_mean(unknown[0], signature.parameters)
            problem = f"There is no option {unknown[0]!r}. {hint}"
        raise ImproperlyConfigured(f"{key}['OPTIONS']: {problem}") from None
    if not isinstance(built := backend(**options), base):
        raise ImproperlyConfigured(f"{key}['BACKEND'] is not a subclass of {base.__name__}.")
    return built
