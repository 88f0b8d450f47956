"""The ticket with which a socket watches the conversations that an HTTP request was shown.

No middleware runs for a socket, so the site's IDENTIFY could not be asked there. A ticket carries
its answer over for a short time, and works only with the session that it was given to.
"""

import time
from dataclasses import asdict, dataclass

from django.core import signing
from django.utils.translation import get_language

from ..models import ChatVisitor
from .visitors import Visitor, check_session, visitor_changed

TICKET_SECONDS = 600
_SALT = "thena_django.chat.ticket"


@dataclass(frozen=True, kw_only=True)
class Ticket:
    """Its holder can read it, so it names nobody."""

    chat: str
    #: The id and the epoch of each `ChatVisitor`.
    rows: list[list[int]]
    #: The `Visitor.session_mark` of its holder.
    session_mark: str
    #: Whose watchers the socket counts among.
    watcher: str
    language: str | None
    expires_at: float

    def check(self, session_key: str | None) -> list[int]:
        """Return the ids of its conversations, or raise a 401 if its holder has lost them."""
        check_session(session_key, self.session_mark)
        rows = ChatVisitor.objects.filter(pk__in=[pk for pk, _ in self.rows]).order_by("pk")
        found = list(rows.values_list("pk", "epoch", "conversation"))
        if [[pk, epoch] for pk, epoch, _ in found] != self.rows:
            raise visitor_changed(401)
        return [conversation for _, _, conversation in found]


def issue_ticket(visitor: Visitor, rows: list[ChatVisitor], watcher: str) -> str:
    """Return a signed ticket, or "" if there is nothing to watch or no session to tie it to."""
    if not (rows and visitor.session_mark):
        return ""
    ticket = Ticket(
        chat=visitor.chat,
        rows=sorted([row.pk, row.epoch] for row in rows),
        session_mark=visitor.session_mark,
        watcher=watcher,
        language=get_language(),
        expires_at=time.time() + TICKET_SECONDS,
    )
    return signing.dumps(asdict(ticket), salt=_SALT)


def read_ticket(signed: str, chat: str) -> Ticket:
    try:
        ticket = Ticket(**signing.loads(signed, salt=_SALT, max_age=TICKET_SECONDS))
    except signing.BadSignature:
        raise visitor_changed(401) from None
    if ticket.chat != chat:
        raise visitor_changed(401)
    return ticket
