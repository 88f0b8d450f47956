"""What the wire formats share: `WireFormat`, `AnswerReader`, and helpers for their JSON."""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..engine.messages import File, Image, Reasoning, ToolCall
from ..engine.provider import ChatRequest, ChatResponse, TextSink, TokenUsage
from ..engine.support.values import clean_text, find_non_json, to_json
from .reasoning import VisibleText
from .shaping.quirks import Quirks
from .transport.failures import Failure

Json = dict[str, Any]
_encode_arguments = json.JSONEncoder(ensure_ascii=False).encode


class AnswerReader(ABC):
    """Reads the answer to one request. A field of an unexpected type counts as missing."""

    def __init__(self, sink: TextSink) -> None:
        self.sink = sink
        self.text = VisibleText(sink)
        self.thoughts: list[str] = []
        #: Of text, reasoning and arguments so far, from which a call that is cut is estimated.
        self.characters = 0
        self.usage: TokenUsage | None = None
        #: "stop", "tool_calls", "length", "content_filter", or the server's own word.
        self.finish_reason = ""

    @abstractmethod
    def read_event(self, event: object) -> bool:
        """Read one event of a stream. True means that it was the last."""

    @abstractmethod
    def read_document(self, document: object) -> None:
        """Read an answer that came whole."""

    def read_done(self, token_limit: int | None) -> None:  # noqa: B027
        """Note that the stream ended with `[DONE]`."""

    @abstractmethod
    def conclude(self) -> tuple[tuple[ToolCall, ...], Json]:
        """Write any text that is still due. Return the calls, and what the vendor wants back."""

    def finish(self, model: str, vendor: str) -> ChatResponse:
        if not self.finish_reason:
            raise Failure("ended its stream before the answer was finished", transient=True)
        calls, data = self.conclude()
        text = self.text.finish()
        thoughts = clean_text("".join(self.thoughts) or self.text.thoughts)
        has_own = thoughts or data or any(call.extra for call in calls)
        reasoning = Reasoning(thoughts, vendor, to_json(data)) if has_own else None
        return ChatResponse(text, calls, self.usage, model, self.finish_reason, reasoning)

    def counted(self, value: object) -> str:
        """`value` if it is text, which then counts as received."""
        if not isinstance(value, str):
            return ""
        self.characters += len(value)
        return value


@dataclass(frozen=True)
class WireFormat:
    """One of the APIs that a model can be called through."""

    name: str
    path: str
    #: Given the model, the shaped request, the options and the quirks, the body's fields.
    write: Callable[[str, ChatRequest, Mapping[str, Any], Quirks], Json]
    reader: Callable[[TextSink], AnswerReader]
    #: Fields that no option may set. Another model would escape its price; one answer is read.
    reserved: tuple[str, ...]
    #: Options of Chat Completions that this one has nothing for, and what to do about them.
    lacks: tuple[str, ...] = ()
    way_out: str = ""
    #: What every server of this format needs.
    quirks: Quirks = field(default_factory=frozenset)

    def problems(self, options: Mapping[str, Any]) -> list[str]:
        reserved = [name for name in self.reserved if name in options]
        lacking = [name for name in self.lacks if options.get(name) is not None]
        return [f"{name!r} cannot be set in extra_body or model_options." for name in reserved] + [
            f"The {self.name} API has no {name!r}. {self.way_out}" for name in lacking
        ]


def read_call(name: object, arguments: object, call_id: object, *, may_be_cut: bool) -> ToolCall:
    """A call whose arguments are JSON text. Empty ones are none, unless they may have been cut."""
    written = clean_text(arguments_as_text(arguments))
    parsed = parse_arguments(written) if written.strip() or may_be_cut else {}
    return ToolCall(
        name=clean_text(str(name or "")),
        arguments=to_json(parsed or {}),
        id=clean_text(str(call_id or "")),
        malformed_arguments=written if parsed is None else None,
    )


def arguments_as_text(arguments: object) -> str:
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else json.dumps(arguments)


def parse_arguments(arguments: str) -> Json | None:
    try:
        # Not strict: small models write line breaks inside strings as they are.
        parsed = json.loads(arguments, strict=False)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) and not find_non_json(parsed, "") else None


def write_arguments(call: ToolCall) -> str:
    # Never `malformed_arguments`: llama.cpp answers 500 to a history that holds broken JSON.
    return _encode_arguments(to_json(call.arguments))


def as_base64(part: Image | File) -> str:
    return base64.b64encode(part.content).decode()


def as_data_url(part: Image | File) -> str:
    return f"data:{part.content_type};base64,{as_base64(part)}"


def file_name_of(file: File) -> str:
    """Make a PDF's name fit OpenAI, which tells the kind by it and refuses a slash."""
    name = clean_text(file.name).replace("/", "_") or "document"
    return name if name.lower().endswith(".pdf") else f"{name}.pdf"


def usage_of(
    inputs: int, outputs: int, *, cached: int, written: int, reasoning: int, for_an_hour: int = 0
) -> TokenUsage | None:
    """Build a TokenUsage in which no part is larger than its whole.

    Return None for all zeros, which is how some servers say that they do not count.
    """
    cached = min(cached, inputs)
    written = min(written, inputs - cached)
    parts = cached, written, min(reasoning, outputs), min(for_an_hour, written)
    return TokenUsage(inputs, outputs, *parts) if inputs or outputs else None


def count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""
