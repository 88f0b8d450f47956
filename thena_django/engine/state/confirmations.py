"""What tools leave for the contact, in case their run gives no reply.

Each is a message of its own under its call's result, which nobody sees until it is delivered.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar

from ..errors import ContextUnavailable, InvalidInput, LimitExceeded
from ..messages import ChatMessage
from ..support.values import clean_text, is_text
from .late_result import Return, Work
from .scope import Scope, current_scope
from .transcript import History, sequence_of

MAX_CONFIRMATION_LENGTH = 1_000
#: After every message of a sub-workflow, and before what the call attached.
_UNDER_A_RESULT = 999_998

_setter: ContextVar[Callable[[str], None] | None] = ContextVar("confirmation", default=None)


def confirm(text: str) -> None:
    """In a tool, say in a sentence what it did. The contact gets it if the run gives no reply.

    It counts once the tool has returned without an error. A later call replaces an earlier one.
    Outside a run it does nothing, so that a tool can still be called as a function.
    """
    if not is_text(text) or not (cleaned := clean_text(str(text)).strip()):
        raise InvalidInput("confirm() takes a text that is not empty.")
    if len(cleaned) > MAX_CONFIRMATION_LENGTH:
        raise LimitExceeded(
            f"The confirmation has {len(cleaned):,} characters; "
            f"the limit is {MAX_CONFIRMATION_LENGTH:,}."
        )
    if keep := _setter.get():
        keep(cleaned)
    elif current_scope.get():
        raise ContextUnavailable("confirm() belongs in a tool, not in a hook or a function step.")


@contextmanager
def confirming(scope: Scope, result_place: str) -> Iterator[Work]:
    """Collect the confirmation of a tool that begins in the block, and store it when it returns.

    That is on the tool's own thread, so an abort or a timeout in between loses nothing.
    """
    texts: list[str] = []
    history, host, run_id = scope.strand.history, scope.run.host, scope.run.run_id

    def store(work: Future[Return]) -> None:
        if not texts or work.result().is_error:
            return
        place, message = (
            sequence_of(_UNDER_A_RESULT, result_place),
            ChatMessage("assistant", texts[-1]),
        )
        with history.transcript.lock:
            if not history.transcript.is_closed:
                history.add(message, place, internal=True, hidden=True, confirmation=True)
                return
        host.store_late_confirmation(run_id, place, texts[-1])

    work, token = Work(), _setter.set(texts.append)
    work.add_done_callback(store)
    try:
        yield work
    finally:
        _setter.reset(token)


def covered_by_answer(history: History) -> list[str]:
    """Return the places of the confirmations whose tool's success an answer now would know of."""
    with history.transcript.lock:
        places = [place for place, e in history.transcript.entries.items() if e.confirmation]
    if not places:
        return []
    own = (entry for entry in history.entries() if entry.exchange is None)
    read = tuple(
        f"{e.sequence}." for e in own if e.message.role == "tool" and not e.message.is_error
    )
    return [place for place in places if place.startswith(read)]
