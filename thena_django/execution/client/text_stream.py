"""Turns a run's events into plain pieces of text, for a reader who can take nothing back."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from ...engine.events import ExecutionEvent

SEPARATOR = "\n\n"


@dataclass
class _Answer:
    text: str = ""
    given: str = ""
    has_ended: bool = False


async def text_of(events: AsyncIterator[ExecutionEvent]) -> AsyncIterator[str]:
    """Answers come one after another, a blank line apart, even if they are written at once."""
    answers: dict[int | None, _Answer] = {}
    has_given = False
    async for event in events:
        _apply(event, answers)
        if event.type == "run.finished" and not (answers or has_given):
            # With RECORD_STEPS off, the reply is all that there is to read.
            answers[None] = _Answer(event.details["reply"], has_ended=True)
        for step, answer in list(answers.items()):
            if not answer.given.startswith(answer.text):
                # A retry that repeats what was given adds only the rest; any other starts anew.
                goes_on = answer.given and answer.text.startswith(answer.given)
                start = SEPARATOR if has_given else ""
                yield answer.text[len(answer.given) :] if goes_on else start + answer.text
                answer.given, has_given = answer.text, True
            if not answer.has_ended:
                break
            del answers[step]


def _apply(event: ExecutionEvent, answers: dict[int | None, _Answer]) -> None:
    if event.type == "text.delta":
        answers.setdefault(event.step, _Answer()).text += event.text
    elif event.type == "text.reset" and event.step in answers:
        answers[event.step].text = ""
    elif event.type == "step.finished" and event.step in answers:
        answers[event.step].has_ended = event.status != "cancelled"
    elif event.type == "run.finished":
        for answer in answers.values():
            answer.has_ended = True
