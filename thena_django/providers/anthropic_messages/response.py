"""Reads an answer in Anthropic's Messages format."""

from collections import defaultdict

from ...engine.messages import ToolCall
from ...engine.provider import TextSink
from ...engine.support.values import clean_text
from ..shaping.layout import Slot
from ..transport.failures import Failure, reported_failure
from ..wire import AnswerReader, Json, as_object, as_objects, as_text, count, read_call, usage_of

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "content_filter",
}
_STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")
_SIGNED = {"thinking": ("type", "thinking", "signature"), "redacted_thinking": ("type", "data")}


class MessagesReader(AnswerReader):
    def __init__(self, sink: TextSink) -> None:
        super().__init__(sink)
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._counts: Json = {}

    def read_event(self, event: object) -> bool:
        event = as_object(event)
        kind, index = event.get("type"), count(event.get("index"))
        delta = as_object(event.get("delta"))
        if kind == "content_block_delta":
            self._blocks.setdefault(index, {"type": "text"})
            self._add_pieces(index, delta)
        elif kind == "content_block_start":
            self._begin_block(index, as_object(event.get("content_block")))
        elif kind == "message_start":
            self._read_usage(as_object(event.get("message")).get("usage"))
        elif kind == "message_delta":
            self._read_usage(event.get("usage"))
            self._read_stop_reason(delta)
        elif error := event.get("error"):
            raise reported_failure(error)
        return kind == "message_stop"

    def read_document(self, document: object) -> None:
        message = as_object(document)
        if error := message.get("error"):
            raise reported_failure(error)
        if not isinstance(message.get("content"), list):
            raise Failure("sent a body with no answer in it", transient=True)
        for index, block in enumerate(as_objects(message["content"])):
            self._begin_block(index, block)
        self._read_usage(message.get("usage"))
        self._read_stop_reason(message)
        self.finish_reason = self.finish_reason or "stop"

    def conclude(self) -> tuple[tuple[ToolCall, ...], Json]:
        for (index, name), pieces in self._pieces.items():
            self._blocks[index][name] = "".join(pieces)
        blocks = list(self._blocks.values())
        calls: list[ToolCall] = []
        slots: list[Slot] = []
        for block in blocks:
            if (kind := as_text(block.get("type"))) == "text":
                slots.append({"text": len(as_text(block.get("text")))})
            elif kind == "tool_use":
                was_cut = self.finish_reason == "length" and block is blocks[-1]
                # Of a call that was cut, `input` is the part that happened to be whole.
                arguments = block.get("partial_json") or (None if was_cut else block.get("input"))
                tool, call_id = block.get("name"), block.get("id")
                calls.append(read_call(tool, arguments, call_id, may_be_cut=was_cut))
                slots.append({"call": True})
            elif kind in _SIGNED:
                slots.append({"item": {name: block.get(name, "") for name in _SIGNED[kind]}})
        thoughts = (as_text(block.get("thinking")) for block in blocks)
        self.thoughts = ["\n\n".join(filter(None, thoughts))]
        return tuple(calls), {"layout": slots} if any("item" in each for each in slots) else {}

    def _begin_block(self, index: int, block: Json) -> None:
        self._blocks[index] = block
        self._add_pieces(index, block)

    def _add_pieces(self, index: int, fields: Json) -> None:
        for name in _STREAMED_FIELDS:
            if piece := as_text(fields.get(name)):
                self._pieces[index, name].append(
                    piece if name == "signature" else self.counted(piece)
                )
                if name == "text":
                    self.text.add(piece)

    def _read_stop_reason(self, fields: Json) -> None:
        if reason := as_text(fields.get("stop_reason")):
            self.finish_reason = _FINISH_REASONS.get(reason) or clean_text(reason)

    def _read_usage(self, given: object) -> None:
        """Merge in token counts: a stream gives the input at its start, the output at its end."""
        self._counts |= {name: v for name, v in as_object(given).items() if v is not None}
        counts = self._counts
        cached = count(counts.get("cache_read_input_tokens"))
        written = count(counts.get("cache_creation_input_tokens"))
        self.usage = usage_of(
            count(counts.get("input_tokens")) + cached + written,
            count(counts.get("output_tokens")),
            cached=cached,
            written=written,
            reasoning=count(as_object(counts.get("output_tokens_details")).get("thinking_tokens")),
            for_an_hour=count(
                as_object(counts.get("cache_creation")).get("ephemeral_1h_input_tokens")
            ),
        )
