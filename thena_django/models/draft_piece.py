"""The text of a long answer that is still being written, past what its step's row holds.

A row is written whole each time that it changes, so a draft that grew in one column would cost
the square of its length.
"""

from django.db import models

from .step import Step

#: The characters that an open step's `draft` holds. Most answers are shorter, and have no pieces.
HEAD_LENGTH = 1_000


class DraftPiece(models.Model):
    """What one write added to a draft. The pieces are deleted when their step ends."""

    run = models.ForeignKey("Run", models.CASCADE, related_name="+", db_index=False)
    step_number = models.PositiveIntegerField()
    draft_version = models.PositiveIntegerField()
    #: The draft's length with this piece. A write that was repeated may overlap the one before.
    length = models.PositiveIntegerField()
    text = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["run", "step_number", "draft_version", "length"],
                name="thena_draft_piece_place",
            )
        ]

    def __str__(self) -> str:
        return f"Step {self.step_number}, up to {self.length}"


def whole_draft(step: Step, known: str = "") -> str:
    """Return a step's text so far. `known` is what was read of this version before."""
    if len(step.draft) != HEAD_LENGTH:
        return step.draft
    parts = [known if len(known) > HEAD_LENGTH else step.draft]
    length = len(parts[0])
    pieces = DraftPiece.objects.filter(
        run=step.run_id,
        step_number=step.number,
        draft_version=step.draft_version,
        length__gt=length,
    )
    for end, text in pieces.order_by("length").values_list("length", "text"):
        parts.append(text[length - end :])
        length = end
    return "".join(parts)


def drafts_of(steps: models.QuerySet[Step]) -> list[tuple[object, int, str]]:
    """Return each step's run id, number and text so far."""
    light = steps.only("run_id", "number", "draft", "draft_version")
    return [(step.run_id, step.number, whole_draft(step)) for step in light]
