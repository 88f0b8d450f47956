"""For testing workflows with no network, under Django's TestCase or pytest-django."""

import inspect
import re
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from .conf import get_settings
from .engine.definition.tool import Tool
from .engine.definition.workflow import name_of
from .engine.errors import FatalError
from .engine.messages import ToolCall
from .engine.provider import ChatRequest, ChatResponse, Provider, TextSink
from .engine.support.values import to_text
from .providers.guard import RealModelForbidden, real_models
from .providers.lookup import replace_providers

__all__ = [
    "RealModelForbidden",
    "ScriptExhausted",
    "ScriptedProvider",
    "allow_real_models",
    "arun_queued",
    "call",
    "forbid_real_models",
    "run_queued",
    "scripted",
    "use_provider",
]

SCRIPTED_MODEL = "scripted"


class ScriptExhausted(FatalError):
    """The model was called more often than the script has answers."""


def call(tool: Tool[..., Any] | str, /, **arguments: Any) -> ToolCall:
    """Build a scripted answer that calls a tool, given as itself or by name."""
    if not isinstance(tool, Tool | str):
        raise TypeError(f"call() takes a function decorated with @tool, or a name, not {tool!r}.")
    return ToolCall(tool if isinstance(tool, str) else tool.name, arguments)


class ScriptedProvider(Provider):
    """Gives its answers in order, and keeps each request in `requests`.

    An answer is text, a `call(...)`, a list of calls, a ChatResponse, an exception to raise,
    any other value to send as JSON, or a function (sync or async) of the request that returns
    one of these. `default` is the answer whenever the script has run out.

    `by_agent` gives agents, as classes or by name, lists of answers of their own. Agents that run
    in parallel need this, because they ask in no fixed order.
    """

    def __init__(
        self,
        *answers: Any,
        by_agent: Mapping[Any, Sequence[Any]] | None = None,
        default: Any = None,
        model: str = SCRIPTED_MODEL,
    ) -> None:
        self.model = model
        self.answers = deque(answers)
        self.requests: list[ChatRequest] = []
        self._by_agent = {
            agent if isinstance(agent, str) else name_of(agent): _as_script(script)
            for agent, script in (by_agent or {}).items()
        }
        self._default = default
        self._lock = threading.Lock()

    @property
    def models(self) -> tuple[str, ...]:
        # It needs no price, so that a workflow under a cost ceiling can be tested as it is.
        return () if self.model == SCRIPTED_MODEL else (self.model,)

    async def chat(self, request: ChatRequest, sink: TextSink) -> ChatResponse:
        with self._lock:
            self.requests.append(request)
            script = self._by_agent.get(request.agent, self.answers)
            if not script and self._default is None:
                raise ScriptExhausted(
                    f"The script has no answer for call {len(self.requests)}, "
                    f"from the agent {request.agent}."
                )
            answer = script.popleft() if script else self._default
        if callable(answer) and inspect.isawaitable(answer := answer(request)):
            answer = await answer
        if isinstance(answer, BaseException):
            raise answer
        response = _as_response(answer)
        for word in re.findall(r"\s*\S+|\s+", response.text):
            sink.write(word)
        return response


def _as_script(answers: object) -> deque[Any]:
    if not isinstance(answers, list | tuple):
        raise TypeError(f"by_agent takes a list of answers for each agent, not {answers!r}.")
    return deque(answers)


def _as_response(answer: Any) -> ChatResponse:
    if isinstance(answer, ChatResponse):
        return answer
    calls = answer if isinstance(answer, list | tuple) else [answer]
    if calls and all(isinstance(each, ToolCall) for each in calls):
        return ChatResponse(tool_calls=tuple(calls), finish_reason="tool_calls")
    return ChatResponse(to_text(answer))


@contextmanager
def use_provider(replacement: Provider | Mapping[str, Provider]) -> Iterator[None]:
    """Stand in for every agent's provider or, given a mapping, for those aliases."""
    given = replacement.values() if isinstance(replacement, Mapping) else [replacement]
    if not all(isinstance(each, Provider) for each in given):
        raise TypeError(f"use_provider() takes instances of Provider, not {replacement!r}.")
    with replace_providers(replacement):
        yield


@contextmanager
def scripted(
    *answers: Any, by_agent: Mapping[Any, Sequence[Any]] | None = None, default: Any = None
) -> Iterator[ScriptedProvider]:
    """Have every agent talk to a new ScriptedProvider."""
    with use_provider(provider := ScriptedProvider(*answers, by_agent=by_agent, default=default)):
        yield provider


def forbid_real_models() -> AbstractContextManager[object]:
    """From now on, or within a `with` block, a request to a real model fails its run."""
    return _switch_guard(is_forbidden=True)


def allow_real_models() -> AbstractContextManager[object]:
    """Undo `forbid_real_models`, from now on or within a `with` block."""
    return _switch_guard(is_forbidden=False)


def _switch_guard(*, is_forbidden: bool) -> ExitStack:
    # Not a generator, which would switch nothing until it was entered.
    undo = ExitStack()
    undo.callback(setattr, real_models, "is_forbidden", real_models.is_forbidden)
    real_models.is_forbidden = is_forbidden
    return undo


def run_queued(*, include_scheduled: bool = False) -> list[str]:
    """Do a worker's job until no run is due, and return the ids of those that it executed.

    A run that is waiting out an outage tries once in each call. With `include_scheduled`, the
    time is first up for scheduled runs, and for the sleeps and timeouts that have begun.
    Replays are worked off last.
    """
    # Here, so that a settings module can import this one to forbid real models.
    from django.apps import apps

    from .db.clock import database_now
    from .db.transactions import writes
    from .execution.client.inline import inline_name
    from .execution.client.run import execute_from_sync
    from .execution.files.move import move_to_storage
    from .execution.files.remove import remove_unused
    from .execution.outages.parking import parked, release
    from .execution.waits.wake import wake_due
    from .execution.worker import maintenance
    from .execution.worker.claim import claim_runs
    from .memory.rows.indexing import index_due
    from .models import Run, Status, Wait

    settings = get_settings()
    if parked().exists():
        writes(release)(parked())
    if include_scheduled:
        later = Run.objects.filter(status=Status.QUEUED, due_at__gt=database_now())
        later.update(due_at=database_now())
        Wait.objects.pending().exclude(due_at=None).update(due_at=database_now())
    executed: dict[str, None] = {}
    while True:
        index_due()
        lost = maintenance.recover_runs(settings.LEASE_SECONDS)
        maintenance.close_stale_approvals(settings.LEASE_SECONDS)
        claims = claim_runs(settings.MAX_CONCURRENT_RUNS, inline_name(), settings.LEASE_SECONDS)
        if not claims and lost:
            # A late result of the lost attempt locks the run's row, and claims pass over that.
            writes(list)(Run.objects.filter(pk__in=lost).select_for_update(no_key=True))
            continue
        if not claims and wake_due():
            continue
        if not claims:
            while settings.FILE_STORAGE and (remove_unused() or move_to_storage()):
                pass
            config: Any = apps.get_app_config("thena_django")
            config.work_off_replays()
            return list(executed)
        attempts = execute_from_sync(claims, may_park=True)
        executed |= dict.fromkeys(attempt.run_id for attempt in attempts)


async def arun_queued(*, include_scheduled: bool = False) -> list[str]:
    """The async twin of `run_queued`."""
    from .runtime.bridge import database_call

    return await database_call(run_queued, include_scheduled=include_scheduled)
