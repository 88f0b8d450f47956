"""Reads an answer from the chunks of a stream, or from a whole body as its only chunk."""

from typing import Any

from ..engine.chat import ChatResponse, TextSink, TokenUsage
from ..engine.values import clean_text
from .call_fragments import CallAssembler
from .failures import Failure, reported_failure
from .reasoning import VisibleText


class AnswerReader:
    """One attempt's answer. A field of an unexpected type counts as missing."""

    def __init__(self, sink: TextSink) -> None:
        self._text = VisibleText(sink)
        self._calls = CallAssembler()
        self._usage: TokenUsage | None = None
        self._finish_reason = ""

    @property
    def is_complete(self) -> bool:
        return bool(self._finish_reason)

    def read_chunk(self, given: object) -> None:
        chunk = _object(given)
        choice = self._read_envelope(chunk)
        # Some servers stream whole messages.
        delta = _object(choice.get("delta") or choice.get("message"))
        self._read_text(delta)
        for fragment in _objects(delta.get("tool_calls")):
            self._calls.add_fragment(fragment)

    def read_body(self, given: object) -> None:
        message = self._read_envelope(_object(given)).get("message")
        if not isinstance(message, dict):
            self._finish_reason = ""  # Whatever it says, this is not complete.
            raise Failure("sent a body with no answer in it", transient=True)
        self._read_text(message)
        for call in _objects(message.get("tool_calls")):
            self._calls.add_whole(call)
        # Unlike a stream, a body that parses cannot have been cut on the way.
        self._finish_reason = self._finish_reason or "stop"

    def finish(self, model: str) -> ChatResponse:
        if not self.is_complete:
            raise Failure("ended its stream before the answer was finished", transient=True)
        return ChatResponse(
            text=self._text.finish(),
            tool_calls=self._calls.finish(was_cut=self._finish_reason == "length"),
            usage=self._usage,
            model=model,
            finish_reason=self._finish_reason,
        )

    def _read_envelope(self, chunk: dict[str, Any]) -> dict[str, Any]:
        """Note the usage and the finish reason, and return the choice."""
        choice = next(iter(_objects(chunk.get("choices"))), {})
        if error := chunk.get("error") or choice.get("error"):
            raise reported_failure(error)
        reason = choice.get("finish_reason")
        if reason == "error":
            self._finish_reason = ""  # It takes back any earlier one.
            raise Failure("gave up in the middle of its answer", transient=True)
        if reason and isinstance(reason, str):
            self._finish_reason = clean_text(reason)
        if usage := chunk.get("usage"):
            self._usage = _read_usage(_object(usage)) or self._usage
        return choice

    def _read_text(self, message: dict[str, Any]) -> None:
        for value in (message.get("content"), message.get("refusal")):
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, dict) and part.get("type") in ("text", "refusal"):
                    part = part.get(part["type"])
                if part and isinstance(part, str):
                    self._text.add(part)


def _read_usage(usage: dict[str, Any]) -> TokenUsage | None:
    prompt = _count(usage.get("prompt_tokens"))
    # Some servers bill reasoning, yet count it only in the total.
    output = max(_count(usage.get("completion_tokens")), _count(usage.get("total_tokens")) - prompt)
    cached = _count(_object(usage.get("prompt_tokens_details")).get("cached_tokens"))
    # All zeros is how some servers say that they do not count.
    return TokenUsage(prompt, output, min(cached, prompt)) if prompt or output else None


def _count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
