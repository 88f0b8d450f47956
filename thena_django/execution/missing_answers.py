"""Stores what runs could not answer. The caller holds each run's lock, against an erasure."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..models import MissingAnswer, Rating, Run


def store_unanswered(notes_of: Iterable[tuple[Run, Sequence[Mapping[str, str]]]]) -> None:
    real = ((run, notes) for run, notes in notes_of if not run.is_playground)
    rows = [MissingAnswer(run_id=run.pk, **note) for run, notes in real for note in notes]
    MissingAnswer.objects.bulk_create(rows, ignore_conflicts=True)


def follow_rating(run: Run, value: str | None) -> None:
    """List the run for as long as it has a thumb down."""
    thumb: dict[str, Any] = {"run_id": run.pk, "cause": MissingAnswer.Cause.THUMB_DOWN}
    if value != Rating.Value.DOWN:
        MissingAnswer.objects.filter(**thumb, status=MissingAnswer.Status.OPEN).delete()
    elif not run.is_playground:
        MissingAnswer.objects.get_or_create(**thumb)
