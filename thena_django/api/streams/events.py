"""A run's events as a caller may see them: the same JSON in a stream and on a socket."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any, cast

from ...engine.events import ExecutionEvent
from ...engine.support.secrets import mask_named_secrets, trace_without_text
from ...execution.client.follow import Cursor
from ...execution.client.handle import RunHandle
from ...execution.client.withheld import WithheldText
from ...runtime.bridge import call_on
from ..access.runs import SeenRun, find_run
from ..access.threads import recheck_pool
from ..errors import Refusal, refusal_for, server_error

#: How often a follower's access is checked again, and an idle stream shows that it lives.
KEEP_ALIVE_SECONDS = 15.0
_FOR_OWNER = ("run.started", "run.waiting", "run.finished", "text.delta", "text.reset")

Frame = dict[str, Any]

logger = logging.getLogger("thena_django")


def is_last_event(seen: SeenRun, after: str) -> bool:
    """Whether `after` is the run's last event. Raises InvalidInput if it is no event's id."""
    return Cursor.parse(after).ended_epoch == seen.run.epoch + 1 and seen.run.is_finished


async def frames_of(seen: SeenRun, after: str) -> AsyncGenerator[Frame | None]:
    """Yield a run's past events, then follow. None is a keep-alive; a fault is the last frame."""
    run_id = str(seen.run.pk)
    events = cast(AsyncGenerator[ExecutionEvent], RunHandle(run_id).events(after))
    # A task, since a timeout around `anext` would end the generator.
    coming = asyncio.ensure_future(anext(events, None))
    check_at = time.monotonic() + KEEP_ALIVE_SECONDS
    withheld = WithheldText()
    try:
        while True:
            await asyncio.wait([coming], timeout=check_at - time.monotonic())
            if time.monotonic() >= check_at:
                seen = await call_on(recheck_pool(), _check_again, seen)
                check_at = time.monotonic() + KEEP_ALIVE_SECONDS
                yield None
            if coming.done():
                if (event := coming.result()) is None:
                    return
                is_withheld = seen.view != "full" and await withheld.is_in(event)
                if not is_withheld and (frame := _frame(seen, event)):
                    yield frame
                coming = asyncio.ensure_future(anext(events, None))
    except Exception as error:
        yield explain(error, run_id).as_frame() | {"run_id": run_id}
    finally:
        coming.cancel()
        await asyncio.gather(coming, return_exceptions=True)
        await events.aclose()


def explain(error: Exception, run_id: str = "") -> Refusal:
    """Return the refusal for an error, and log the error if it is unexpected.

    It is for a fault after the response has begun, which Django's own handling cannot see.
    """
    if refusal := refusal_for(error):
        return refusal
    details = trace_without_text(error)
    logger.error("A stream or a socket failed:\n%s", details, extra={"run_id": run_id})
    return server_error()


def _check_again(seen: SeenRun) -> SeenRun:
    return find_run(seen.caller.reloaded(), seen.run.pk, prefer_own=seen.view == "own")


def _frame(seen: SeenRun, event: ExecutionEvent) -> Frame | None:
    if seen.view == "full":
        if event.type == "run.waiting":  # Steps were masked when they were stored.
            return vars(event) | {"details": mask_named_secrets(event.details)}
        return dict(vars(event))
    if event.type not in _FOR_OWNER:
        return None
    told = ("reply", "is_cut", "citations")
    details = {name: event.details[name] for name in told if name in event.details}
    return dict(vars(replace(event, parent=None, kind="", name="", details=details)))
