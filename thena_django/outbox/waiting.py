"""Whether a contact waits for a person.

They wait until a reply that came after their last message has really left, or staff mark it done.
Unless a function says otherwise, its caller holds the conversation's lock.
"""

from datetime import datetime

from django.db.models import Exists, F, OuterRef
from django.utils import timezone

from ..models import Conversation, Message, OutboundMessage, Status
from ..models.message import STAFF
from ..notices.events import note_waiting


def start_waiting(conversation: Conversation, since: datetime | None = None) -> None:
    """Have the contact wait for a reply to all that the history holds now.

    One who waits already keeps their place in the inbox.
    """
    since = min(filter(None, (conversation.waiting_since, since)), default=timezone.now())
    conversation.change(asked_at=since, asked_number=conversation.last_number)
    _list_as_waiting(conversation)


def _list_as_waiting(conversation: Conversation) -> None:
    """Every wait begins here, also one that begins again because its reply failed."""
    if (since := conversation.waiting_since) != conversation.asked_at:
        conversation.change(waiting_since=conversation.asked_at)
        if since is None:
            note_waiting(conversation)


def end_wait(conversation: Conversation) -> None:
    """End the wait for good, whatever becomes of the replies."""
    conversation.change(waiting_since=None, asked_at=None)
    conversation.clear_if_settled()


def adopt_wait(conversation: Conversation) -> None:
    """Give a wait that an earlier release began its place in the history, before a reply."""
    if _is_of_earlier_release(conversation):
        start_waiting(conversation)


def review_wait(conversation: Conversation) -> None:
    """End the wait if a reply has left, or begin it again if that reply has since failed."""
    if conversation.asked_at is None or _is_of_earlier_release(conversation):
        return
    if not _is_answered(conversation):
        _list_as_waiting(conversation)
    elif conversation.waiting_since:
        conversation.change(waiting_since=None)
        conversation.clear_if_settled()


def is_for_staff(conversation: Conversation) -> bool:
    """Return whether a new message is for staff, and if so have the contact wait.

    An expired takeover is ended first.
    """
    if conversation.hold_expires_at and Conversation.objects.held_too_long().contains(conversation):
        conversation.release()
    if conversation.is_held:
        start_waiting(conversation)
    elif conversation.asked_at and not conversation.waiting_since:
        conversation.change(asked_at=None)  # They were answered, and have moved on with the bot.
    return conversation.is_held


def try_lock(conversation_id: int) -> Conversation | None:
    """Lock the conversation, or return None: waiting would delay every other contact."""
    same = Conversation.objects.filter(pk=conversation_id)
    return same.select_for_update(skip_locked=True, no_key=True).first()


def _is_of_earlier_release(conversation: Conversation) -> bool:
    return conversation.waiting_since not in (None, conversation.asked_at)


def _is_answered(conversation: Conversation) -> bool:
    # A web chat's reply has no parts in the outbox: it has left once it is stored.
    unsent = OutboundMessage.objects.exclude(status__in=OutboundMessage.HAS_LEFT)
    later = {"exchange__gt": conversation.asked_number}
    by_staff = conversation.messages.filter(
        ~Exists(unsent.filter(message=OuterRef("pk"))),
        role=Message.Role.ASSISTANT,
        name=STAFF,
        run=None,
        **later,
    )
    # Whatever else is sent for a run, such as an apology, is not its answer.
    answer = {"run": OuterRef("pk"), "origin": OutboundMessage.Origin.BOT}
    by_bot = conversation.runs.exclude(reply="").filter(
        ~Exists(unsent.filter(**answer)),
        answers_wait=True,
        status__in=(Status.COMPLETED, Status.STOPPED),
        is_cut=False,
        **later,
    )
    if conversation.inbox:
        by_bot = by_bot.filter(Exists(OutboundMessage.objects.filter(**answer)))
    return by_staff.exists() or by_bot.exists() or _was_answered_before_a_wait(conversation)


def _was_answered_before_a_wait(conversation: Conversation) -> bool:
    sent = OutboundMessage.objects.filter(
        run=OuterRef("run"), exchange=OuterRef("exchange"), origin=OutboundMessage.Origin.BOT
    )
    answers = conversation.messages.all().for_contact()
    answers = answers.filter(
        ~Exists(sent.exclude(status__in=OutboundMessage.HAS_LEFT)),
        role=Message.Role.ASSISTANT,
        is_cut=False,
        run__answers_wait=True,
        exchange__gt=conversation.asked_number,
        exchange__lte=F("run__left_exchange"),
    )
    return (answers.filter(Exists(sent)) if conversation.inbox else answers).exists()
