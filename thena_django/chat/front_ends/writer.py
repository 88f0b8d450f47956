"""What the protocols share: the state of a turn as the client has it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..runs import VisitorEvent
from .history import History, Said, answer_id

#: Server-sent events, each in its final form.
Chunks = Iterator[str]


@dataclass
class Answer:
    id: str
    text: str = ""
    #: The client has been told of its start, and not yet of its end.
    is_open: bool = False


@dataclass
class Activity:
    id: str
    text: str
    is_active: bool = True

    def as_json(self) -> dict[str, Any]:
        # Not "done": a tool that failed, or that waits for approval, stops being active too.
        return {"text": self.text, "isActive": self.is_active}


class Writer(ABC):
    """Turns one run's events into a protocol's. With no `run_id` there is no run to follow."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        #: All that the client was shown, in order.
        self.shown: list[Answer | Activity] = []
        self._answers: dict[object, Answer] = {}
        self._activities: dict[object, Activity] = {}

    def tell(self, event: VisitorEvent) -> Chunks:
        if event.type == "text.delta":
            yield from self._append(self._answer(event.step), event.text)
        elif event.type == "text.reset" and event.step in self._answers:
            yield from self._rewrite(self._answers[event.step], "")
        elif event.type == "text.end" and event.step in self._answers:
            yield from self._close(self._answers[event.step])
        elif event.type == "activity.started":
            yield from self.set_activity(event.step, event.text, is_active=True)
        elif event.type == "activity.finished":
            yield from self.set_activity(event.step, event.text, is_active=False)

    def set_activity(self, key: object, text: str, *, is_active: bool) -> Chunks:
        if (activity := self._activities.get(key)) is None:
            # Counted, as a step's number would tell of the steps that the visitor does not see.
            activity = Activity(f"{self.run_id}-activity-{len(self._activities) + 1}", text)
            self._activities[key] = activity
            self.shown.append(activity)
        activity.text, activity.is_active = text, is_active
        yield from self.write_activity(activity)

    def settle(self, stored: Sequence[Said]) -> Chunks:
        """Make the run's answers what was stored. Not every answer is streamed, or is kept."""
        for number in range(len(self._answers), len(stored)):
            self._answer(("stored", number))
        for number, answer in enumerate(self._answers.values()):
            yield from self._rewrite(answer, stored[number].text if number < len(stored) else "")
            yield from self._close(answer)
        for key, activity in self._activities.items():
            if activity.is_active:
                yield from self.set_activity(key, activity.text, is_active=False)

    def _answer(self, key: object) -> Answer:
        if key not in self._answers:
            self._answers[key] = Answer(answer_id(self.run_id, len(self._answers) + 1))
            self.shown.append(self._answers[key])
        return self._answers[key]

    def _append(self, answer: Answer, text: str) -> Chunks:
        if not text:
            return
        if not answer.is_open:
            yield from self.write_start(answer)
        answer.text, answer.is_open = answer.text + text, True
        yield from self.write_text(answer, text)

    def _rewrite(self, answer: Answer, text: str) -> Chunks:
        if not text.startswith(answer.text):
            yield from self._close(answer)
            answer.text = ""
            yield from self.redraw()
        yield from self._append(answer, text[len(answer.text) :])

    def _close(self, answer: Answer) -> Chunks:
        if answer.is_open:
            answer.is_open = False
            yield from self.write_end(answer)

    @abstractmethod
    def begin(self) -> Chunks: ...

    @abstractmethod
    def write_start(self, answer: Answer) -> Chunks: ...

    @abstractmethod
    def write_text(self, answer: Answer, text: str) -> Chunks: ...

    @abstractmethod
    def write_end(self, answer: Answer) -> Chunks: ...

    @abstractmethod
    def write_activity(self, activity: Activity) -> Chunks: ...

    @abstractmethod
    def redraw(self) -> Chunks:
        """Have the client drop what it has of the run, and show `shown`. Text was taken back."""

    @abstractmethod
    def finish(self, history: History, status: str, notice: str) -> Chunks:
        """End the stream of a run that has ended or waits."""

    @abstractmethod
    def fail(self, code: str, detail: str) -> Chunks:
        """End the stream with an error."""
