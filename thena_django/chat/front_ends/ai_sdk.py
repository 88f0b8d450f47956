"""The Vercel AI SDK's chat request, its `UIMessage`, and its UI message stream."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from pydantic import BaseModel, ValidationError

from ...api.errors import invalid_fields
from ...engine.messages import File
from ...models import Status
from .history import History, Said, notice_of
from .question import decode_data_url, invalid, last_user_message
from .writer import Activity, Answer, Chunks, Writer

HEADER, VERSION = "X-Vercel-AI-UI-Message-Stream", "v1"
_NOTICE = {"providerMetadata": {"thena": {"by": "notice"}}}
_DONE = "data: [DONE]\n\n"


class _Part(BaseModel):
    type: str
    text: str = ""
    url: str = ""
    filename: str | None = None


class _UserMessage(BaseModel):
    id: str
    parts: list[_Part]


class Input:
    """What is read of a request: its last message, and whether `regenerate()` sent it."""

    def __init__(self, body: dict[str, Any]) -> None:
        self.is_retry = body.get("trigger") == "regenerate-message"
        if "messages" not in body and "message" in body:  # The SDK's way to send only the last.
            body = {"messages": [body["message"]]}
        if (last := last_user_message(body, "parts")) is None:
            raise invalid("The last message must have the role 'user'.")
        try:
            message = _UserMessage.model_validate(last)
        except ValidationError as error:
            raise invalid_fields(error.errors()) from None
        self.message_id, self._parts = message.id, message.parts
        self.text = "\n".join(part.text for part in self._parts if part.type == "text")

    def read_files(self) -> list[File]:
        return [decode_data_url(p.url, p.filename) for p in self._parts if p.type == "file"]


class AiSdkWriter(Writer):
    """Writes a run as one message, whose id is the run's.

    It has one step, since `reset-step`, the only way to take text back, reaches no earlier one.
    """

    def begin(self) -> Chunks:
        about = {"by": "bot", "runId": self.run_id}
        yield _chunk("start", messageId=self.run_id, messageMetadata=about)
        yield _chunk("start-step")

    def write_start(self, answer: Answer) -> Chunks:
        yield _chunk("text-start", id=answer.id)

    def write_text(self, answer: Answer, text: str) -> Chunks:
        yield _chunk("text-delta", id=answer.id, delta=text)

    def write_end(self, answer: Answer) -> Chunks:
        yield _chunk("text-end", id=answer.id)

    def write_activity(self, activity: Activity) -> Chunks:
        yield _chunk("data-activity", id=activity.id, data=activity.as_json())

    def redraw(self) -> Chunks:
        yield _chunk("reset-step")
        for each in self.shown:
            if isinstance(each, Activity):
                yield from self.write_activity(each)
            elif each.text:
                yield from self.write_start(each)
                yield from self.write_text(each, each.text)
                yield from () if each.is_open else self.write_end(each)

    def finish(self, history: History, status: str, notice: str) -> Chunks:
        for said in history.of_run(self.run_id, "bot"):
            yield from (_chunk(**part) for part in _parts_beside_text(said))
        if status == Status.FAILED:
            yield from self.fail("run_failed", notice)
            return
        if notice:  # As text, which every client shows.
            part = Answer(notice_of(self.run_id, notice).id)
            yield _chunk("text-start", id=part.id, **_NOTICE)
            yield from self.write_text(part, notice)
            yield from self.write_end(part)
        yield _chunk("finish-step")
        reason = "stop" if status == Status.COMPLETED and not notice else "other"
        yield _chunk("finish", finishReason=reason, messageMetadata={"status": status})
        yield _DONE

    def fail(self, code: str, detail: str) -> Chunks:
        yield _chunk("error", errorText=detail)
        yield _DONE


def as_ui_messages(history: History) -> list[dict[str, Any]]:
    """Return the history with each run's answers in one message, as they were streamed."""
    messages: list[dict[str, Any]] = []
    for name, group in groupby(history.messages, lambda said: said.response_to or said.id):
        first = (answers := list(group))[0]
        # A run that waited may go on after other messages, and an id must not come twice.
        for earlier in messages:
            if earlier["id"] == name:
                earlier["id"] = f"{name}-before-{first.id}"
        parts = [part for said in answers for part in _parts(said)]
        about = first.metadata | ({"by": "bot"} if first.response_to else {})
        messages.append({"id": name, "role": first.role, "parts": parts, "metadata": about})
    return messages


def _parts(said: Said) -> Iterator[dict[str, Any]]:
    if said.text:
        yield {"type": "text", "text": said.text} | (_NOTICE if said.by == "notice" else {})
    yield from _parts_beside_text(said)


def _parts_beside_text(said: Said) -> Iterator[dict[str, Any]]:
    """Yield those that are the same in a message and in a stream."""
    for file in said.files:
        yield {
            "type": "file",
            "url": file.url,
            "mediaType": file.content_type,
            "filename": file.name,
        }
    for number, cited in enumerate(said.citations, 1):
        part = {"sourceId": f"{said.id}-source-{number}", "title": cited["label"]}
        if cited["url"]:
            yield {"type": "source-url", "url": cited["url"]} | part
        else:
            yield {"type": "source-document", "mediaType": "text/plain"} | part
    if said.choices:
        yield {"type": "data-choices", "data": said.choices}


def _chunk(type: str, **fields: Any) -> str:
    return f"data: {json.dumps({'type': type, **fields})}\n\n"
