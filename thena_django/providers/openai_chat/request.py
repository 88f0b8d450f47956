"""Writes a request in the Chat Completions format."""

from collections.abc import Mapping
from typing import Any

from ...engine.messages import ChatMessage, ToolCall
from ...engine.provider import ChatRequest
from ...engine.support.values import clean_text
from ..shaping.quirks import Quirk, Quirks
from ..shaping.schemas import schema_to_enforce
from ..wire import Json, as_data_url, file_name_of, write_arguments

_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
#: Kimi refuses an empty one.
_NO_REASONING = {"reasoning_content": " "}


def write_request(
    model: str, request: ChatRequest, options: Mapping[str, Any], quirks: Quirks
) -> Json:
    messages = [_message(message) for message in request.messages]
    _add_reasoning(messages, request, quirks)
    body: Json = {"model": model, "messages": messages}
    if request.tools:
        body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
    if schema := schema_to_enforce(request, quirks):
        strict = {"strict": True} if Quirk.STRICT_SCHEMA in quirks else {}
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": schema, **strict},
        }
    body["stream_options"] = {"include_usage": True}
    body |= options
    if Quirk.MAX_COMPLETION_TOKENS in quirks and (limit := body.pop("max_tokens", None)):
        body["max_completion_tokens"] = limit
    if not body.get("stream"):
        del body["stream_options"]
    if not request.tools:
        body |= dict.fromkeys(_ONLY_WITH_TOOLS)
    return body


def _message(message: ChatMessage) -> Json:
    written: Json = {"role": message.role, "content": clean_text(message.content)}
    if message.role == "tool":
        written["tool_call_id"] = message.tool_call_id
    elif message.tool_calls:
        written["content"] = written["content"] or None
        written["tool_calls"] = list(map(_tool_call, message.tool_calls))
    elif message.role == "user" and (message.images or message.files):
        text = [{"type": "text", "text": written["content"]}] if written["content"] else []
        written["content"] = [
            *text,
            *({"type": "image_url", "image_url": {"url": as_data_url(i)}} for i in message.images),
            *(
                {"type": "file", "file": {"filename": file_name_of(f), "file_data": as_data_url(f)}}
                for f in message.files
            ),
        ]
    return written


def _add_reasoning(written: list[Json], request: ChatRequest, quirks: Quirks) -> None:
    """Add reasoning to the turns that used tools. In others it would only be paid for."""
    is_demanded, role_before = Quirk.REASONING_ON_EVERY_ANSWER in quirks, ""
    for fields, message in zip(written, request.messages, strict=True):
        if message.role == "assistant" and is_demanded:
            fields |= _NO_REASONING
        if message.reasoning and (is_demanded or message.tool_calls or role_before == "tool"):
            fields |= message.reasoning.data.get("fields", {})
            if message.reasoning.data.get("is_reasoning_content"):
                fields["reasoning_content"] = message.reasoning.text
        role_before = message.role


def _tool_call(call: ToolCall) -> Json:
    function = {**call.extra.get("function", {}), "name": call.name}
    function["arguments"] = write_arguments(call)
    return {**call.extra, "id": call.id, "type": "function", "function": function}
