"""`rate`: store what the contact thought of a run's answer."""

from uuid import UUID

from django.utils import timezone

from ..db.transactions import writes
from ..engine.errors import InvalidInput, UnknownRun
from ..engine.replaying import refuse_in_replay
from ..engine.support.values import clean_text
from ..models import Rating
from ..runtime.bridge import call_on
from ..runtime.pools import client_pool
from . import transitions
from .missing_answers import follow_rating

MAX_COMMENT_LENGTH = 2_000


def rate(run_id: str | UUID, value: str | None, *, comment: str | None = None) -> Rating | None:
    """Rate a run "up" or "down", in place of any earlier rating. None takes the rating back.

    With no `comment`, the same thumb keeps the one that it has. Who may rate is for the caller
    to check. Raises UnknownRun and InvalidInput.
    """
    refuse_in_replay("rate()")
    if value is not None and value not in Rating.Value.values:
        raise InvalidInput(f'A rating is "up", "down" or None, not {value!r:.80}.')
    if comment is not None:
        comment = _clean_comment(comment)
    if value is None and comment:
        raise InvalidInput('A comment needs a rating: "up" or "down".')
    try:
        pk = UUID(str(run_id))
    except ValueError:
        raise UnknownRun(f"{run_id!r:.80} is not a run's id.") from None
    return _store(pk, value, comment)


async def arate(
    run_id: str | UUID, value: str | None, *, comment: str | None = None
) -> Rating | None:
    """The async twin of `rate`."""
    return await call_on(client_pool, rate, run_id, value, comment=comment)


def _clean_comment(comment: object) -> str:
    if not isinstance(comment, str):
        raise InvalidInput(f"A comment is text, not {type(comment).__name__}.")
    if len(comment) > MAX_COMMENT_LENGTH:
        raise InvalidInput(
            f"The comment has {len(comment):,} characters. The limit is {MAX_COMMENT_LENGTH:,}."
        )
    return clean_text(comment).strip()


@writes
def _store(run_id: UUID, value: str | None, comment: str | None) -> Rating | None:
    run = transitions.lock_run(run_id)  # Against a second click, and against an erasure.
    follow_rating(run, value)
    stored = Rating.objects.filter(pk=run_id)
    if value is None:
        stored.delete()
        return None
    if (same := stored.filter(value=value).first()) and comment in (None, same.comment):
        return same
    rating = Rating(run_id=run_id, value=value, comment=comment or "", rated_at=timezone.now())
    rating.save()
    return rating
