"""Reads an answer in the Responses format.

A stream's pieces only feed the viewers. The answer is read from its finished items, as some
servers change an item's id from one event to the next.
"""

from ...engine.messages import ToolCall
from ...engine.provider import TextSink, TokenUsage
from ..reasoning import VisibleText
from ..shaping.layout import Slot
from ..transport.failures import Failure, reported_failure
from ..wire import AnswerReader, Json, as_object, as_objects, as_text, count, read_call, usage_of

_TEXT_EVENTS = ("response.output_text.delta", "response.refusal.delta")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_BETWEEN_MESSAGES = "\n\n"


class ResponsesReader(AnswerReader):
    def __init__(self, sink: TextSink) -> None:
        super().__init__(sink)
        self._items: list[Json] = []
        self._streamed: list[str] = []
        #: Commentary is held back: whether it is part of the answer shows only at the end.
        self._is_commentary = False

    def read_event(self, event: object) -> bool:
        event = as_object(event)
        kind, item = event.get("type"), as_object(event.get("item"))
        delta = self.counted(event.get("delta"))
        if kind in _TEXT_EVENTS:
            if not self._is_commentary:
                self._show(delta)
        elif kind == "response.output_item.added":
            self._is_commentary = item.get("phase") == "commentary"
            if item.get("type") == "message" and self._streamed and not self._is_commentary:
                self._begin_message(item)
        elif kind == "response.output_item.done":
            self._items.append(item)
        elif kind in _LAST_EVENTS:
            status = str(kind).removeprefix("response.")
            self.read_document({"status": status, "output": []} | as_object(event.get("response")))
            return True
        elif kind == "error" or event.get("error"):
            raise reported_failure(event.get("error") or event)
        return False

    def read_document(self, document: object) -> None:
        response = as_object(document)
        self.usage = _read_usage(as_object(response.get("usage")))
        if error := response.get("error"):
            raise reported_failure(error)
        status = response.get("status") or "completed"
        if status not in ("completed", "done", "incomplete"):
            raise Failure("gave up in the middle of its answer", str(status), transient=True)
        if not isinstance(response.get("output"), list):
            raise Failure("sent a body with no answer in it", transient=True)
        self._items = max(self._items, as_objects(response["output"]), key=len)
        if status == "incomplete":
            reason = as_object(response.get("incomplete_details")).get("reason")
            self.finish_reason = "content_filter" if reason == "content_filter" else "length"
        else:
            self.finish_reason = "tool_calls" if self._of_type("function_call") else "stop"

    def conclude(self) -> tuple[tuple[ToolCall, ...], Json]:
        messages = self._of_type("message")
        if self.finish_reason not in ("stop", "tool_calls"):
            messages = [each for each in messages if each.get("phase") != "commentary"]
        # What the model says on its way to a final answer is not part of that answer.
        answer = [each for each in messages if each.get("phase") == "final_answer"] or messages
        text = _BETWEEN_MESSAGES.join(map(_text_of, answer))
        if text and text != "".join(self._streamed):
            self._start_again()
            self._show(text)
        notes = [
            thought
            for item in self._items
            if item.get("type") in ("reasoning", "message") and item not in answer
            for thought in (_text_of(item, "summary", _BETWEEN_MESSAGES), _text_of(item))
        ]
        self.thoughts = [_BETWEEN_MESSAGES.join(filter(None, notes))]
        was_cut = self.finish_reason == "length"
        calls = tuple(
            read_call(
                *(item.get("name"), item.get("arguments"), item.get("call_id")),
                may_be_cut=was_cut and item is self._items[-1],
            )
            for item in self._of_type("function_call")
        )
        return calls, self._layout(answer)

    def _layout(self, answer: list[Json]) -> Json:
        reasoning = self._of_type("reasoning")
        # Nothing is stored at the server, so reasoning that is only an id cannot be sent back.
        kept = [each for each in reasoning if each.get("encrypted_content") or each.get("content")]
        # An item's id is refused unless the reasoning that led to it comes too.
        names = ("id", "phase") if kept and kept == reasoning else ("phase",)
        slots: list[Slot] = []
        for item in self._items:
            fields = {name: item[name] for name in names if item.get(name)}
            if item in kept:
                slots.append({"item": _without_blanks(item)})
            elif item in answer:
                gap = len(_BETWEEN_MESSAGES) * (item is not answer[-1])
                slots.append({"text": len(_text_of(item)) + gap, "fields": fields})
            elif item.get("type") == "message":
                slots.append({"item": item if "id" in fields else _without_id(item)})
            elif item.get("type") == "function_call":
                slots.append({"call": True, "fields": fields})
        return {"layout": slots} if any(s.get("item") or s.get("fields") for s in slots) else {}

    def _of_type(self, kind: str) -> list[Json]:
        return [item for item in self._items if item.get("type") == kind]

    def _begin_message(self, item: Json) -> None:
        was_final = any(each.get("phase") == "final_answer" for each in self._items)
        if item.get("phase") == "final_answer" and not was_final:
            self._start_again()
        else:
            self._show(_BETWEEN_MESSAGES)

    def _show(self, text: str) -> None:
        self._streamed.append(text)
        self.text.add(text)

    def _start_again(self) -> None:
        if self._streamed:
            self.sink.reset()
            self._streamed, self.text = [], VisibleText(self.sink)


def _text_of(item: Json, key: str = "content", between: str = "") -> str:
    parts = as_objects(item.get(key))
    return between.join(as_text(part.get("text") or part.get("refusal")) for part in parts)


def _without_blanks(item: Json) -> Json:
    kept = ("type", "id", "encrypted_content", "content")
    return {name: item[name] for name in kept if item.get(name)} | {
        "summary": as_objects(item.get("summary"))
    }


def _without_id(item: Json) -> Json:
    message = {"type": "message", "role": "assistant", "content": _text_of(item)}
    return message | ({"phase": item["phase"]} if item.get("phase") else {})


def _read_usage(usage: Json) -> TokenUsage | None:
    details = as_object(usage.get("input_tokens_details"))
    return usage_of(
        count(usage.get("input_tokens")),
        count(usage.get("output_tokens")),
        cached=count(details.get("cached_tokens")),
        written=count(details.get("cache_write_tokens")),
        reasoning=count(as_object(usage.get("output_tokens_details")).get("reasoning_tokens")),
    )
