"""Formats replies ahead of the commit that queues them, if the transport is the site's own.

That commit holds many runs, and a slow `format` would delay them all.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import partial
from weakref import WeakValueDictionary

from ..conf import from_settings
from ..engine.citations import StoredCitation
from ..engine.state.reply.extras import ReplyExtras
from ..runtime.pools import transport_pool
from ..transports.citations import as_text
from ..transports.inboxes import Inbox, fault_of, get_inbox, inbox_names

#: By transport and text. An entry lasts for as long as someone holds its future.
_ahead: WeakValueDictionary[tuple[int, str], Future[str]] = WeakValueDictionary()


def format_text(inbox: Inbox, text: str) -> str:
    ahead = _ahead.get((id(inbox.transport), text))
    return ahead.result() if ahead and ahead.done() else inbox.transport.format(text)


@asynccontextmanager
async def formatted_ahead(
    session_id: str, reply: str, citations: Sequence[StoredCitation], extras: ReplyExtras
) -> AsyncIterator[None]:
    """Within the block, `format_text` has ready whatever the end of this run may send."""
    futures = []
    if _is_custom(name := session_id.partition(":")[0]):
        texts = [reply, as_text(citations), *(each.text for each in extras.interim)]
        texts += extras.confirmations
        futures = [
            *_fixed_replies(name),
            *(_begin(get_inbox(name), text) for text in texts if text),
        ]
        await asyncio.wait(map(asyncio.wrap_future, futures))
    yield


def format_fixed_replies() -> None:
    """Have the fallback replies ready for runs that end with no attempt, as after a crash."""
    for name in filter(_is_custom, inbox_names()):
        _fixed_replies(name)


def _is_custom(name: str) -> bool:
    return name in inbox_names() and not fault_of(name) and get_inbox(name).is_custom


@from_settings
def _fixed_replies(name: str) -> list[Future[str]]:
    inbox = get_inbox(name)
    return [_begin(inbox, text) for text in inbox.fixed_replies()]


def _begin(inbox: Inbox, text: str) -> Future[str]:
    if (future := _ahead.get(key := (id(inbox.transport), text))) is None:
        future = _ahead[key] = transport_pool.submit(partial(inbox.transport.format, text))
    return future
