"""What the engine borrows from the program that runs it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, TypeVar

from ..events import ExecutionEvent
from ..provider import Price, Provider
from ..support.secrets import Mask
from .playback import Playback

T = TypeVar("T")
Listener = Callable[[ExecutionEvent], object]


class Offload(Protocol):
    """Runs blocking code away from the event loop, in a copy of the caller's context."""

    def __call__(self, function: Callable[[], T], /) -> Awaitable[T]: ...


class RunStore(Protocol):
    """Stores the run. It asks for a snapshot whenever it is ready to write one."""

    def track(self, take_snapshot: Callable[[], Any]) -> None:
        """Take snapshots with this from now on."""

    @property
    def has_fresh_lease(self) -> bool:
        """False when, since the last commit, another worker may have taken the run."""

    async def commit(self) -> None:
        """Return once everything so far is stored."""

    def commit_soon(self, *, promptly: bool = False) -> None:
        """Store everything so far in a while, or promptly, without making the run wait."""


class OutageWatch(Protocol):
    """Hears how one run's model calls go, and says whether it may wait for a provider."""

    def may_wait(self) -> bool: ...

    def should_skip(self, key: str) -> bool:
        """Whether the provider is known to be down, so that the run is to wait with no call."""

    def retry_after(self, key: str) -> float | None:
        """What is left of the wait that the provider last asked for."""

    def failed(self, key: str, model: str, retry_after: float | None) -> None: ...

    def succeeded(self, key: str) -> None: ...


class Account(Protocol):
    """Counts one run's model calls beyond the run, and says whether it may make another."""

    def count_in_flight(self, model: str) -> Callable[[], None]:
        """Count a call of unknown cost, until the function that is returned is called."""

    def record(self, charges: Sequence[Any]) -> None:
        """Count the charges of a `Bill`."""

    async def refusal(self) -> str:
        """Return why the run must stop in place of calling a model, or ""."""


@dataclass(frozen=True, kw_only=True)
class Host:
    #: Tools and function steps may be slow, so hooks and factories never queue behind them.
    offload_work: Offload
    offload_hooks: Offload
    run_scope: Callable[[], AbstractContextManager[object]]
    #: Given an agent's provider or its alias, the provider to call.
    resolve_provider: Callable[[str | Provider], Provider]
    render_template: Callable[[str, Mapping[str, Any]], str]
    middleware: Callable[[Any], Awaitable[Any]]
    #: Whether any of it may change a tool's result.
    has_tool_middleware: bool
    prices: Mapping[str, Price]
    mask: Mask
    listeners: Sequence[Listener]
    record_steps: bool
    #: Given a run's id, a step's number and its late result. It is called from any thread.
    store_late_result: Callable[[str, int, dict[str, Any]], None]
    #: Given a run's id, a place and a confirmation whose attempt is over. Also from any thread.
    store_late_confirmation: Callable[[str, str, str], None]
    max_tool_result_length: int
    max_calls_per_answer: int
    max_subworkflow_depth: int
    account: Account | None = None
    #: Writes a value in the placeholder of a prompt version.
    show_value: Callable[[Any], str] = str
    #: Reads a naive time in the site's zone.
    as_aware: Callable[[datetime], datetime] = datetime.astimezone
    #: The run is in its caller's transaction, and its code shares one thread with its store.
    is_atomic: bool = False
    #: Set in a replay.
    playback: Playback | None = None
