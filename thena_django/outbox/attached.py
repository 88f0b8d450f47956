"""Moves what a run's tools attached onto its answer, as the run ends.

Until then each tool's part is an internal message, so a run that never answers shows none of it.
"""

from ..engine.state.transcript import AFTER_THE_RUN, sequence_of
from ..models import Attachment, Message, Run
from ..models.messaging.attachment import by_message


def move_to_answer(run: Run) -> Message | None:
    """Return the message that now has the attached choices and files, if there are any."""
    own = Message.objects.filter(run_id=run.pk, exchange=run.exchange, role=Message.Role.ASSISTANT)
    unseen = own.filter(rich__isnull=False).exclude(rich__has_key="citations")
    drafts = sorted(unseen, key=lambda draft: draft.sequence)
    offers = [draft.rich["choices"] for draft in drafts if draft.rich and "choices" in draft.rich]
    found = by_message(Attachment.objects.all(), [draft.pk for draft in drafts])
    # A tool that was called twice may have attached the same file twice.
    files = list({(f.digest, f.filename): f for each in found.values() for f in each}.values())
    given = {"choices": offers and offers[-1], "files": [file.filename for file in files]}
    answer = None
    if rich := {name: value for name, value in given.items() if value}:
        answer = _answer_of(run)
        answer.rich, answer.has_files = (answer.rich or {}) | rich, bool(files)
        answer.save(update_fields=["rich", "has_files"] if answer.pk else None)
        for number, file in enumerate(files):
            Attachment.objects.filter(pk=file.pk).update(message=answer, number=number)
    Message.objects.filter(pk__in=[draft.pk for draft in drafts]).delete()
    return answer


def _answer_of(run: Run) -> Message:
    place = {"run_id": run.pk, "exchange": run.exchange, "role": Message.Role.ASSISTANT}
    same = Message.objects.for_contact().filter(**place, content=run.reply, is_partial=False)
    answers = [message for message in same if not message.tool_calls]
    # A run that waits has several exchanges, and its messages each need a place of their own.
    last = sequence_of(run.left_exchange, AFTER_THE_RUN) if run.left_exchange else AFTER_THE_RUN
    return max(answers, key=lambda message: message.sequence, default=None) or Message(
        **place, conversation_id=run.conversation_id, sequence=last
    )
