"""Keeps a run as a test case."""

from typing import Any
from uuid import UUID

from ...db.transactions import writes
from ...engine.support.values import clean_text
from ...execution.transitions import lock_run
from ...models import EvalCase, Run
from ...models.contact_columns import MAX_LENGTH, ContactColumns
from ..replay.load import recording_of
from ..replay.recording import Behaviour, Recording, as_json
from .expectations import MAX_EXPECTATIONS, Expectation

NAME_LENGTH = 80
#: An argument of more words is prose, which a model words otherwise each time.
MAX_WORDS = 3


def keep_case(run: Run, name: str = "") -> EvalCase:
    """Keep a finished run as a test case that expects what it did. A run is kept only once."""
    if kept := EvalCase.objects.filter(run=run).first():
        return kept
    recording = recording_of(run)
    case = EvalCase(
        name=clean_text(name).strip()[:MAX_LENGTH] or name_for(recording),
        workflow=run.workflow,
        run=run,
        recording=as_json(recording),
        expectations=starting_expectations(recording.original),
    )
    return _store_once(case, run.pk)


@writes
def _store_once(case: EvalCase, run_id: UUID) -> EvalCase:
    # The lock makes a second click wait for the first.
    run = lock_run(run_id)
    if kept := EvalCase.objects.filter(run=run).first():
        return kept
    for column in ContactColumns._meta.fields:
        setattr(case, column.attname, getattr(run, column.attname))
    case.save()
    return case


def name_for(recording: Recording) -> str:
    text = " ".join(recording.message.split()) or recording.workflow
    return text if len(text) <= NAME_LENGTH else f"{text[: NAME_LENGTH - 1]}…"


def starting_expectations(original: Behaviour) -> list[dict[str, Any]]:
    """Expect the calls that worked, and the hand-off or its absence."""
    expected: list[Expectation] = []
    for call in original.calls:
        each = Expectation(kind="calls", tool=call.name, arguments=_without_prose(call.arguments))
        if not call.is_error and each not in expected:
            expected.append(each)
    hand_off = Expectation(kind="hands_off" if original.hands_off else "never_hands_off")
    return [each.as_json() for each in [*expected[: MAX_EXPECTATIONS - 1], hand_off]]


def _without_prose(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if not _has_prose(value)}


def _has_prose(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and len(value.split()) > MAX_WORDS
