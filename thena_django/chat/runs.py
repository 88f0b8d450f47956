"""A run as its visitor sees it: its words, and never its tools, reasoning or errors."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal, cast
from uuid import UUID

from django.http import HttpRequest
from django.utils.translation import get_language, override
from django.utils.translation import gettext as _

from ..api.access.runs import all_runs
from ..api.errors import not_found
from ..api.streams.events import KEEP_ALIVE_SECONDS
from ..conf.chats import ChatSettings
from ..engine.events import ExecutionEvent
from ..engine.wording import Code
from ..execution.client.follow import CONFIRMATIONS
from ..execution.client.handle import RunHandle
from ..execution.client.withheld import WithheldText
from ..models import Message, Run, Status
from ..outbox.confirmations import was_confirmed
from ..runtime.bridge import call_on
from ..runtime.pools import access_pool
from ..watchers import WatcherSlot
from .limits import address_of
from .visitors import Visitor, check_again, keyed_digest


@dataclass(frozen=True, kw_only=True)
class VisitorEvent:
    type: Literal[
        "text.delta",
        "text.reset",
        "text.end",
        "activity.started",
        "activity.finished",
        "run.waiting",
        "run.finished",
    ]
    #: The same for all the events of one answer, or of one activity.
    step: int | None = None
    #: More of an answer, or the site's words for an activity.
    text: str = ""
    status: str = ""
    #: Plain words for why the run waits, or ended with no whole reply.
    notice: str = ""
    #: The `after` that goes on from here.
    id: str = ""


def find_run(visitor: Visitor, run_id: UUID | str) -> Run:
    """Return a run of the visitor's conversations, or raise a 404."""
    own = all_runs().filter(conversation__in=visitor.rows().values("conversation"))
    try:
        return own.get(pk=UUID(str(run_id)))
    except (Run.DoesNotExist, ValueError):
        raise not_found("run") from None


def stop_run(visitor: Visitor, run_id: UUID | str) -> bool:
    """Cut a run at once, for its visitor's Stop. False means that it had ended."""
    run = find_run(visitor, run_id)
    if run.run_at or not Message.objects.for_contact().filter(run=run, role=Message.Role.USER):
        raise not_found("run")  # A follow-up is the site's to stop.
    return RunHandle(run.pk).abort(Code.VISITOR_STOPPED(), by=visitor.user)


def describe_activity(settings: ChatSettings, name: str) -> str:
    """Return the site's words for a step. Its name itself is tool traffic."""
    return str(settings.ACTIVITIES.get(name) or _("Working…"))


def describe_state(run: Run, has_spoken: bool = False) -> str:
    """Return plain words for why a run waits, or ended with no whole reply. Otherwise "".

    `has_spoken` says that the visitor has been shown some words of it, though maybe no reply.
    """
    has_reply = bool(run.reply.strip())
    if run.is_parked:
        return _("We got your message, but the answer will take a little longer.")
    if run.status == Status.WAITING and run.approvals.filter(status="pending").exists():
        return _("Waiting for someone on our team to approve this.")
    if run.status == Status.WAITING and not (has_spoken or has_reply):
        return _("This will take a while. The answer will appear here.")
    is_refused = run.end_cause == Run.EndCause.CEILING and run.answers_contact
    if is_refused or run.end_cause in (Run.EndCause.HELD, Run.EndCause.TAKEN_OVER):
        return _("Someone from our team will answer you here.")
    if run.status == Status.FAILED and was_confirmed(run):  # To try again might book twice.
        return _("That much was done before something went wrong.")
    if run.status == Status.FAILED:
        return _("Sorry, I could not answer that. Please try again in a moment.")
    if run.status == Status.ABORTED:
        return _("Stopped. Anything that was already done stays done.")
    if run.is_finished and run.is_cut:
        return _("This answer was cut short, so it is incomplete.")
    if run.is_finished and not (has_reply or (has_spoken and run.status == Status.COMPLETED)):
        return _("There is no reply to this message.")
    return ""


@dataclass(frozen=True)
class _Watcher:
    """Stands for a user in `WatcherSlot`."""

    pk: object

    def has_perm(self, name: str) -> bool:
        return False


def take_slot(request: HttpRequest, visitor: Visitor) -> WatcherSlot:
    """Take the slot of a stream. Raises TooManyWatchers."""
    return slot_for(watcher_of(request, visitor))


def watcher_of(request: HttpRequest, visitor: Visitor) -> str:
    # Anyone can be a new anonymous visitor, so those of one address share its slots.
    whose = address_of(request, visitor.settings) if visitor.is_anonymous else visitor.key
    return keyed_digest("watcher", whose)[:32]


def slot_for(watcher: str) -> WatcherSlot:
    return WatcherSlot(_Watcher(("chat", watcher)))


async def follow_run(
    visitor: Visitor, run_id: UUID | str, after: str = ""
) -> AsyncGenerator[VisitorEvent | None]:
    """Yield what the visitor may see of a run, past and new, to its end. None is a keep-alive.

    Raises a Refusal if the run is not theirs, or stops being so. Words are in the language that
    is active when each event is asked for.
    """
    run = await call_on(access_pool, find_run, visitor, run_id)
    events = cast(AsyncGenerator[ExecutionEvent], RunHandle(run.pk).events(after))
    check_at = time.monotonic() + KEEP_ALIVE_SECONDS
    withheld = WithheldText()
    async with aclosing(events):
        # A task, since a timeout around `anext` would end the generator.
        coming = asyncio.ensure_future(anext(events, None))
        try:
            while True:
                await asyncio.wait([coming], timeout=check_at - time.monotonic())
                if time.monotonic() >= check_at:
                    await call_on(access_pool, _find_again, visitor, run.pk)
                    check_at = time.monotonic() + KEEP_ALIVE_SECONDS
                    yield None
                if coming.done():
                    if (event := coming.result()) is None:
                        return
                    if not await withheld.is_in(event) and (seen := await _as_seen(visitor, event)):
                        yield seen
                    coming = asyncio.ensure_future(anext(events, None))
        finally:
            coming.cancel()
            await asyncio.gather(coming, return_exceptions=True)


def _find_again(visitor: Visitor, run_id: UUID | str) -> Run:
    check_again(visitor)
    return find_run(visitor, run_id)


async def _as_seen(visitor: Visitor, event: ExecutionEvent) -> VisitorEvent | None:
    step, at = event.step, event.id
    if step == CONFIRMATIONS:  # They come as one text, and are several messages of the history.
        return None
    if event.type == "text.delta" or event.type == "text.reset":
        return VisitorEvent(type=event.type, step=step, text=event.text, id=at)
    if event.type == "step.finished" and event.kind == "model":
        return VisitorEvent(type="text.end", step=step, id=at)
    if event.type == "run.waiting" or event.type == "run.finished":
        notice = await call_on(access_pool, _describe_again, visitor, event.run_id, get_language())
        return VisitorEvent(type=event.type, status=event.status, notice=notice, id=at)
    if event.kind == "tool" or (event.step and event.name in visitor.settings.ACTIVITIES):
        words = describe_activity(visitor.settings, event.name)
        if event.type == "step.started":
            return VisitorEvent(type="activity.started", step=step, text=words, id=at)
        return VisitorEvent(type="activity.finished", step=step, text=words, id=at)
    return None


def _describe_again(visitor: Visitor, run_id: str, language: str | None) -> str:
    with override(language):
        return describe_state(_find_again(visitor, run_id))
