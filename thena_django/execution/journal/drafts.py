"""Splits a long draft into its step's row and pieces, so that a write stores only what is new."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from uuid import UUID

from ...db.bulk import Row
from ...models.draft_piece import HEAD_LENGTH, DraftPiece


@dataclass(frozen=True)
class StoredDraft:
    #: The step's row as it was last written.
    row: Row
    #: Of the text in the row and its pieces.
    length: int


@dataclass
class StepRows:
    """What one run's write makes of its changed steps."""

    steps: list[Row] = field(default_factory=list)
    pieces: list[Row] = field(default_factory=list)
    #: The numbers of the steps whose pieces are no longer needed.
    ended: list[int] = field(default_factory=list)
    #: The open steps that have pieces, by number, once this write is stored.
    drafts: dict[int, StoredDraft] = field(default_factory=dict)


def split_drafts(run_id: UUID, steps: Iterable[Row], stored: Mapping[int, StoredDraft]) -> StepRows:
    rows = StepRows(drafts=dict(stored))
    for step in steps:
        row, number, text = {**step, "run_id": run_id}, step["number"], step["draft"]
        before = stored.get(number)
        if step["ended_at"]:
            # One that was opened again may have pieces from an earlier attempt.
            if rows.drafts.pop(number, None) or (step["kind"] == "model" and step["draft_version"]):
                rows.ended.append(number)
        elif len(text) > HEAD_LENGTH:
            row["draft"] = text[:HEAD_LENGTH]
            if len(text) > (start := _stored_length(before, row)):
                rows.pieces.append(_piece(row, text, start))
            rows.drafts[number] = StoredDraft(row, len(text))
        elif before:  # Its text was taken back.
            rows.drafts[number] = StoredDraft(row, HEAD_LENGTH)
        if not (before and before.row == row):
            rows.steps.append(row)
    return rows


def delete_pieces(run_id: UUID, step_numbers: list[int]) -> None:
    if step_numbers:
        DraftPiece.objects.filter(run=run_id, step_number__in=step_numbers).delete()


def _stored_length(before: StoredDraft | None, row: Row) -> int:
    is_same_text = before and before.row["draft_version"] == row["draft_version"]
    return before.length if before and is_same_text else HEAD_LENGTH


def _piece(row: Row, text: str, start: int) -> Row:
    return {
        "run_id": row["run_id"],
        "step_number": row["number"],
        "draft_version": row["draft_version"],
        "length": len(text),
        "text": text[start:],
    }
