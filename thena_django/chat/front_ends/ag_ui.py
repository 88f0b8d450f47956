"""AG-UI's input and events. Only this module imports the extra `ag-ui`."""

from typing import Any

from ag_ui import core
from ag_ui.encoder import EventEncoder
from pydantic import ValidationError

from ...api.errors import invalid_fields
from ...engine.messages import File
from ...models import Status
from ...models.contact_columns import MAX_LENGTH
from .history import History, Said, SentFile, notice_of
from .question import decode_data_url, decode_file, invalid, last_user_message
from .writer import Activity, Answer, Chunks, Writer

ACTIVITY_TYPE = "activity"
_encode = EventEncoder().encode


class Input:
    """What is read of a `RunAgentInput`: two ids to echo, and the last message if a user's."""

    def __init__(self, body: dict[str, Any]) -> None:
        last = last_user_message(body, "content")
        taken = {name: body[name] for name in ("threadId", "runId") if name in body}
        try:
            given = core.RunAgentInput.model_validate(taken | {"messages": []})
            message = None if last is None else core.UserMessage.model_validate(last)
        except ValidationError as error:
            raise invalid_fields(error.errors()) from None
        self.thread_id, self.run_id = given.thread_id, given.run_id
        if not all(len(each) <= MAX_LENGTH and each.isprintable() for each in taken.values()):
            raise invalid(f"threadId and runId may each have {MAX_LENGTH} printable characters.")
        self.message_id = message.id if message else None
        content = message.content if message else ""
        self._parts = [core.TextPart(text=content)] if isinstance(content, str) else content
        self.text = "\n".join(part.text for part in self._parts if isinstance(part, core.TextPart))

    def read_files(self) -> list[File]:
        return [_read_file(part) for part in self._parts if not isinstance(part, core.TextPart)]


def _read_file(part: Any) -> File:
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    decode = decode_file if isinstance(part.source, core.DataSource) else decode_data_url
    return decode(part.source.value, name)


class AgUiWriter(Writer):
    def __init__(self, run_id: str, given: Input, history: History) -> None:
        super().__init__(run_id)
        self._ids: dict[str, Any] = {"thread_id": given.thread_id, "run_id": given.run_id}
        self._metadata = {"by": "bot", "runId": run_id}
        # The run's own answers are streamed from their start.
        self._earlier = [m for m in history.messages if not run_id or m.response_to != run_id]

    def begin(self) -> Chunks:
        version = core.PROTOCOL_VERSION
        about = {"runId": self.run_id} if self.run_id else None
        yield _encode(core.RunStartedEvent(**self._ids, protocol_version=version, metadata=about))
        yield from self.redraw()

    def write_history(self) -> Chunks:
        """Write the whole stream of a request that has no run to follow."""
        yield from self.begin()
        yield _encode(core.RunFinishedEvent(**self._ids, outcome=core.RunFinishedSuccessOutcome()))

    def write_start(self, answer: Answer) -> Chunks:
        yield self._start_event(answer.id, self._metadata)

    def write_text(self, answer: Answer, text: str) -> Chunks:
        yield _encode(core.TextMessageContentEvent(message_id=answer.id, delta=text))

    def write_end(self, answer: Answer) -> Chunks:
        yield _encode(core.TextMessageEndEvent(message_id=answer.id))

    def write_activity(self, activity: Activity) -> Chunks:
        yield _encode(
            core.ActivitySnapshotEvent(
                message_id=activity.id, activity_type=ACTIVITY_TYPE, content=activity.as_json()
            )
        )

    def redraw(self) -> Chunks:
        # One that was emptied stays, so that it keeps its place.
        answers = [
            core.AssistantMessage(id=each.id, content=each.text, metadata=self._metadata)
            for each in self.shown
            if isinstance(each, Answer)
        ]
        messages: list[Any] = [*map(_as_message, self._earlier), *answers]
        yield _encode(core.MessagesSnapshotEvent(messages=messages))

    def finish(self, history: History, status: str, notice: str) -> Chunks:
        said = notice_of(self.run_id, notice)
        messages = [_as_message(each) for each in history.messages if each.id != said.id]
        yield _encode(core.MessagesSnapshotEvent(messages=[*messages]))
        if status == Status.FAILED:
            yield from self.fail("run_failed", notice)
            return
        if notice:  # As text, which every client shows.
            yield self._start_event(said.id, said.metadata)
            yield from self.write_text(Answer(said.id), notice)
            yield from self.write_end(Answer(said.id))
        is_cancelled = status == Status.ABORTED
        outcome = (
            core.RunFinishedCancelledOutcome if is_cancelled else core.RunFinishedSuccessOutcome
        )
        about = {"runId": self.run_id, "status": status}
        yield _encode(core.RunFinishedEvent(**self._ids, outcome=outcome(), metadata=about))

    def fail(self, code: str, detail: str) -> Chunks:
        yield _encode(core.RunErrorEvent(message=detail, code=code))

    def _start_event(self, message_id: str, metadata: dict[str, Any]) -> str:
        event = core.TextMessageStartEvent(
            message_id=message_id, role="assistant", metadata=metadata
        )
        return _encode(event)


def _as_message(said: Said) -> core.UserMessage | core.AssistantMessage:
    if said.role == "user":
        text = [core.TextPart(text=said.text)] if said.text else []
        content: Any = [*map(_as_part, said.files), *text] if said.files else said.text
        return core.UserMessage(id=said.id, content=content, metadata=said.metadata)
    # An assistant's content can only be text.
    files = [{"url": f.url, "mimeType": f.content_type, "filename": f.name} for f in said.files]
    beside = {"files": files, "choices": said.choices, "citations": said.citations}
    sent = {name: value for name, value in beside.items() if value}
    return core.AssistantMessage(id=said.id, content=said.text, metadata=said.metadata | sent)


def _as_part(file: SentFile) -> core.ImagePart | core.DocumentPart:
    kind = core.ImagePart if file.content_type.startswith("image/") else core.DocumentPart
    source = core.UrlSource(value=file.url, mime_type=file.content_type)
    return kind(source=source, metadata={"filename": file.name})
