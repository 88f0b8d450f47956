"""What agents, tools and models say to each other."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal

Role = Literal["system", "user", "assistant", "tool"]
#: The `name` of a message that a person wrote, in the admin or in the phone app.
STAFF = "staff"


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    #: What the model wrote, when that was not a JSON object. Such a call never runs.
    malformed_arguments: str | None = None
    #: Fields of the vendor's own, such as a signature. They go back to it unchanged.
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest(ToolCall):
    """A call that waits for approval, with what its tool's `ApprovalPolicy` says of it."""

    agent: str = ""
    description: str = ""
    link: str = ""
    #: None leaves it to the site's setting.
    deadline: timedelta | datetime | None = None
    permission: str = ""
    outlives_messages: bool = False
    #: Of a toolset's tool, its `parameters` and the names of those that are `editable`.
    tool_schema: dict[str, Any] | None = None


def _describe(part: "Image | File") -> str:
    # With a digest: a cache that is keyed on a request's repr must tell two people's files apart.
    digest = hashlib.sha256(part.content).hexdigest()
    return f"{type(part).__name__}({part.content_type!r}, <sha256 {digest}>, {part.name!r})"


@dataclass(frozen=True, repr=False)
class Image:
    """A picture in a user's message or a tool's result."""

    content_type: str
    content: bytes = field(repr=False)
    #: Quoted in the note that a model which cannot see gets instead. With none, it gets no note.
    name: str = ""
    #: Whether a model that cannot take it fails the call. The files of a run's input are so.
    is_required: bool = field(default=False, compare=False)

    __repr__ = _describe


@dataclass(frozen=True, repr=False)
class File:
    """A PDF in a user's message or a tool's result. Its fields are those of `Image`."""

    content_type: str
    content: bytes = field(repr=False)
    name: str = ""
    is_required: bool = field(default=False, compare=False)

    __repr__ = _describe


class _NotGiven(tuple[Any, ...]):
    """No files, like (), but from code that did not mention them."""


NOT_GIVEN = _NotGiven()


@dataclass
class _Origin:
    """A result's text, and the files that came with that text."""

    content: str
    images: tuple[Image, ...]
    files: tuple[File, ...]
    #: A copy of the result was given other files, or none.
    is_replaced: bool = False


@dataclass(frozen=True)
class ToolResult:
    """What the model is told about a call.

    A copy with other text, as `dataclasses.replace` makes, has no files: the change may be a
    redaction. To keep them, build a new result and pass them.
    """

    content: str
    is_error: bool = False
    name: str = ""
    call_id: str = ""
    images: tuple[Image, ...] = NOT_GIVEN
    files: tuple[File, ...] = NOT_GIVEN
    #: `replace` copies it and a caller does not pass it, which tells the two apart.
    _origin: _Origin | None = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if origin := self._origin:
            for kind in ("images", "files"):
                if getattr(self, kind) is not getattr(origin, kind):
                    origin.is_replaced = True
                elif self.content != origin.content:
                    object.__setattr__(self, kind, ())
        if origin or self.images or self.files:
            object.__setattr__(self, "_origin", _Origin(self.content, self.images, self.files))


@dataclass(frozen=True)
class Reasoning:
    """What a model thought before it answered. A contact never sees it."""

    #: For staff. It is empty when the vendor shows none.
    text: str = ""
    #: Who wrote the message. Only that vendor gets `data` and the `extra` of its calls again.
    vendor: str = ""
    #: Signatures and encrypted thoughts, as JSON in the vendor's own form.
    data: dict[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class ChatMessage:
    """One message of a history."""

    role: Role
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    #: The agent that wrote an assistant message, or the tool that wrote a result.
    name: str = ""
    is_error: bool = False
    #: Of a user's message or a tool's result. A provider that cannot take them leaves them out.
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()
    #: Of an assistant's message.
    reasoning: Reasoning | None = None

    @property
    def parts(self) -> tuple[Image | File, ...]:
        """Its images and files."""
        return (*self.images, *self.files)


def without_files(
    message: ChatMessage, is_kept: Callable[[Image | File], bool] = lambda part: False
) -> ChatMessage:
    """The message with a note in place of each image and file that is not to be kept."""
    if not (dropped := [part for part in message.parts if not is_kept(part)]):
        return message
    names = [json.dumps(part.name, ensure_ascii=False) for part in dropped if part.name]
    notes = [f"[The file {name}, which you cannot see]" for name in names]
    return replace(
        message,
        content="\n".join(filter(None, [message.content, *notes])) or "[A file you cannot see]",
        images=tuple(filter(is_kept, message.images)),
        files=tuple(filter(is_kept, message.files)),
    )


@dataclass(frozen=True)
class TurnInfo:
    """What happened in a turn: one model call, and the tools that it asked for."""

    response: str = ""
    called_tool: bool = False
    #: The first tool that failed or, if none did, the last one called.
    tool_name: str | None = None
    tool_error: bool = False
    tool_call_source: Literal["native", "rescued"] | None = None
    #: The site's own token limit ended the response before the model did.
    is_cut: bool = False
