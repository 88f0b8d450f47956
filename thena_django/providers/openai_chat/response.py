"""Reads an answer in the Chat Completions format."""

import re

from ...engine.messages import ToolCall
from ...engine.provider import TextSink, TokenUsage
from ...engine.support.values import clean_text
from ..transport.failures import Failure, error_in, reported_failure
from ..wire import (
    AnswerReader,
    Json,
    as_object,
    as_objects,
    as_text,
    count,
    parse_arguments,
    read_call,
    usage_of,
)
from .tool_call_deltas import CallAssembler, merge_fields

#: Vendors' own words for why a model stopped early.
_CUT = re.compile("length|max_tokens|max_output|context_window", re.IGNORECASE)
_GAVE_UP = re.compile("error|abort|insufficient_system_resource|malformed", re.IGNORECASE)
_FILTERED = re.compile(
    "filter|safety|recitation|prohibited|blocklist|spii|sensitive|refusal|guardrail", re.IGNORECASE
)
#: OpenRouter streams these kinds of `reasoning_details` in pieces, under this key.
_JOINED = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ChatReader(AnswerReader):
    def __init__(self, sink: TextSink) -> None:
        super().__init__(sink)
        self._calls = CallAssembler()
        self._details: list[Json] = []
        self._has_reasoning_content = False

    def read_event(self, event: object) -> bool:
        choice = self._read_envelope(as_object(event))
        # Some servers stream whole messages.
        delta = as_object(choice.get("delta") or choice.get("message"))
        self._read_text(delta)
        if len(delta) > 1 or "content" not in delta:  # Most pieces hold nothing else.
            self._read_reasoning(delta)
            for fragment in as_objects(delta.get("tool_calls")):
                self.counted(as_object(fragment.get("function")).get("arguments"))
                self._calls.add_fragment(fragment)
            for detail in as_objects(delta.get("reasoning_details")):
                self._add_detail(detail)
        return False

    def read_document(self, document: object) -> None:
        message = self._read_envelope(as_object(document)).get("message")
        if not isinstance(message, dict):
            if self.finish_reason == "content_filter":
                return
            self.finish_reason = ""  # Whatever it says, this is not complete.
            raise Failure("sent a body with no answer in it", transient=True)
        self._read_text(message)
        self._read_reasoning(message)
        self._details = as_objects(message.get("reasoning_details"))
        for call in as_objects(message.get("tool_calls")):
            self._calls.add_whole(call)
        # Unlike a stream, a body that parses cannot have been cut on the way.
        self.finish_reason = self.finish_reason or "stop"

    def read_done(self, token_limit: int | None) -> None:
        # Snowflake gives no finish reason. A broken stream may end so too, but with no usage.
        if self.usage and not self.finish_reason:
            is_cut = token_limit and self.usage.output_tokens >= token_limit
            self.finish_reason = "length" if is_cut else "stop"

    def conclude(self) -> tuple[tuple[ToolCall, ...], Json]:
        data: Json = {"fields": {"reasoning_details": self._details}} if self._details else {}
        if self._has_reasoning_content:
            data["is_reasoning_content"] = True
        if not self.thoughts:
            keys = [(each, _JOINED.get(as_text(each.get("type")))) for each in self._details]
            self.thoughts = [as_text(each.get(key)) for each, key in keys if key]
        return self._calls.finish(was_cut=self.finish_reason == "length"), data

    def _read_envelope(self, chunk: Json) -> Json:
        """Note the usage and the finish reason, and return the choice."""
        choice = next(iter(as_objects(chunk.get("choices"))), {})
        if error := chunk.get("error") or choice.get("error"):
            raise reported_failure(error)
        if usage := chunk.get("usage") or as_object(chunk.get("x_groq")).get("usage"):
            self.usage = _read_usage(as_object(usage)) or self.usage
        if reason := as_text(choice.get("finish_reason")):
            self.finish_reason = "" if _GAVE_UP.search(reason) else _usual_word_for(reason)
            if not self.finish_reason:
                raise Failure("gave up in the middle of its answer", reason, transient=True)
        return choice

    def _read_text(self, message: Json) -> None:
        for value in (message.get("content"), message.get("refusal")):
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, dict) and part.get("type") in ("text", "refusal"):
                    part = part.get(part["type"])
                elif isinstance(part, dict):  # Mistral's thinking.
                    pieces = as_objects(part.get("thinking"))
                    self.thoughts += [self.counted(piece.get("text")) for piece in pieces]
                if part and isinstance(part, str):
                    self.text.add(self.counted(part))

    def _read_reasoning(self, message: Json) -> None:
        # Servers that call it `reasoning` do not ask for it back, and some refuse it.
        if thought := self.counted(message.get("reasoning_content")):
            self._has_reasoning_content = True
        if thought := thought or self.counted(message.get("reasoning")):
            self.thoughts.append(thought)

    def _add_detail(self, detail: Json) -> None:
        """Add a piece of reasoning, joined to the rest of its thought, which a signature covers."""
        last, key = self._details[-1] if self._details else {}, _JOINED.get(str(detail.get("type")))
        is_same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if key and is_same and not last.get("signature"):
            joined = as_text(last.get(key)) + as_text(detail.get(key))
            merge_fields(last, detail | {key: joined})
        else:
            self._details.append(detail)


def rejected_call(failure: Failure) -> ToolCall | None:
    """The call that Groq refused as unfit for its tool. The agent tells the model why."""
    error = as_object(error_in(failure.body))
    if error.get("code") != "tool_use_failed":
        return None
    written = as_text(error.get("failed_generation"))
    if (parsed := parse_arguments(written)) and isinstance(parsed.get("name"), str):
        return read_call(parsed["name"], parsed.get("arguments"), "", may_be_cut=True)
    name = re.search(r'(?:"name"\s*:\s*"|<function=)([\w-]+)', written)
    return ToolCall(name[1] if name else "", malformed_arguments=clean_text(written))


def _usual_word_for(reason: str) -> str:
    if _CUT.search(reason):
        return "length"
    return "content_filter" if _FILTERED.search(reason) else clean_text(reason)


def _read_usage(usage: Json) -> TokenUsage | None:
    prompt = count(usage.get("prompt_tokens"))
    # Some servers bill reasoning, yet count it only in the total.
    output = max(count(usage.get("completion_tokens")), count(usage.get("total_tokens")) - prompt)
    details = as_object(usage.get("prompt_tokens_details"))

    def either(*names: str) -> int:
        return max(count(each.get(name)) for each in (details, usage) for name in names)

    return usage_of(
        prompt,
        output,
        cached=either("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens"),
        written=either("cache_write_tokens", "cache_creation_input_tokens"),
        reasoning=count(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens")),
    )
