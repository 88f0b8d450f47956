"""`@scorer`: a developer's own check of a replay."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from copy import deepcopy
from functools import partial
from typing import TypeVar, overload

from ...engine.ambient import ambient
from ...engine.errors import DefinitionError
from ...engine.state.user_code import call_user_code
from ...engine.support.secrets import summarise_error
from ...engine.support.values import clean_text
from ...engine.wording import Code
from ...execution.host import get_host
from ...runtime.bridge import call_on
from ...runtime.pools import replay_code_pool
from ..replay.recording import Behaviour, Recording, contact_of
from .score import Score

Scorer = Callable[[Recording, Behaviour], bool | Score | Awaitable[bool | Score]]
ScorerT = TypeVar("ScorerT", bound=Scorer)

MAX_SECONDS = 120

registered: dict[str, Scorer] = {}


@overload
def scorer(function: ScorerT, /) -> ScorerT: ...
@overload
def scorer(*, name: str) -> Callable[[ScorerT], ScorerT]: ...
def scorer(
    function: ScorerT | None = None, /, *, name: str = ""
) -> ScorerT | Callable[[ScorerT], ScorerT]:
    """Register a function of a recording and its replay's behaviour, for test cases to name.

    It may be sync or async, and returns a bool or a `Score`.
    """
    if function is None:
        return lambda decorated: _register(name, decorated)
    return _register(name, function)


def _register(name: str, function: ScorerT) -> ScorerT:
    name = name or getattr(function, "__name__", "")
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise DefinitionError(
            f"{name or function!r} cannot be a scorer.",
            'Put @scorer or @scorer(name="...") on a function of (recording, behaviour).',
        ) from None
    if not isinstance(name, str) or not name or name != name.strip():
        raise DefinitionError(f"{name!r} cannot be a scorer's name.", 'Write @scorer(name="...").')
    # The same function may be defined again, by a reload or a test.
    if name in registered and (taken := _path(registered[name])) != _path(function):
        raise DefinitionError(f"{name!r} is already the name of {taken}.", "Choose another.")
    registered[name] = function
    return function


def _path(function: Scorer) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__name__)}"


async def call_scorer(name: str, recording: Recording, behaviour: Behaviour) -> Score:
    """Call a scorer. Whatever goes wrong with it is a failure, with the cause."""
    if name not in registered:
        return Score(passed=False, reason=Code.SCORER_MISSING())
    host = get_host()
    # Copies, as the next scorer and the stored result must not see what this one changes.
    call = partial(registered[name], deepcopy(recording), deepcopy(behaviour))
    try:
        with ambient(**contact_of(recording)):
            async with asyncio.timeout(MAX_SECONDS):
                result = await call_user_code(host, partial(call_on, replay_code_pool), call)
    except Exception as error:
        cause = summarise_error(error, host.mask)
        return Score(passed=False, reason=Code.SCORER_RAISED(error=cause))
    passed = result.passed if isinstance(result, Score) else result
    if not isinstance(passed, bool):
        return Score(passed=False, reason=Code.SCORER_WRONG_TYPE(kind=type(passed).__name__))
    if not isinstance(result, Score):
        return Score(passed=passed)
    return Score(
        passed=passed,
        name=clean_text(str(result.name)),
        reason=clean_text(str(result.reason)),
        is_model_judged=bool(result.is_model_judged),
    )
