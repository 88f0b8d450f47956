"""Writes a request in the Chat Completions format."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from ..engine.chat import ChatRequest
from ..engine.messages import ChatMessage, Image, ToolCall
from ..engine.values import clean_text, to_json

#: Fields that no option may set. Another model would escape its price; one answer is read.
RESERVED_FIELDS = ("model", "messages", "tools", "n")
_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
_encode_body = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=to_json).encode
_encode_arguments = json.JSONEncoder(ensure_ascii=False).encode


def encode_request(
    model: str,
    request: ChatRequest,
    options: Mapping[str, Any],
    *,
    with_response_format: bool,
    with_images: bool = False,
) -> bytes:
    """The request's body. An option that is None takes its field out."""
    messages = [_message(message, with_images) for message in request.messages]
    body: dict[str, Any] = {"model": model, "messages": messages}
    schema = request.output_schema or {}
    if request.tools:
        body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
    # Servers that enforce a format leave the model no way to call a tool, and OpenAI refuses a
    # schema that is not an object's. The system message states the schema in every case.
    elif with_response_format and schema.get("type") == "object":
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": schema},
        }
    body["stream_options"] = {"include_usage": True}
    body |= options
    if not body.get("stream"):
        del body["stream_options"]
    if not request.tools:
        body |= dict.fromkeys(_ONLY_WITH_TOOLS)
    body = {name: value for name, value in body.items() if value is not None}
    return _encode_body(body).encode(errors="replace")


def _message(message: ChatMessage, with_images: bool) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": clean_text(message.content)}
    if message.role == "tool":
        written["tool_call_id"] = message.tool_call_id
    elif message.tool_calls:
        written["content"] = written["content"] or None
        written["tool_calls"] = list(map(_tool_call, message.tool_calls))
    elif message.images and with_images:
        text = {"type": "text", "text": written["content"]}
        written["content"] = [text, *map(_image, message.images)]
    return written


def _image(image: Image) -> dict[str, Any]:
    url = f"data:{image.content_type};base64,{base64.b64encode(image.content).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _tool_call(call: ToolCall) -> dict[str, Any]:
    # Never `malformed_arguments`: llama.cpp answers 500 to a history that holds broken JSON.
    arguments = _encode_arguments(to_json(call.arguments))
    function = {**call.extra.get("function", {}), "name": call.name, "arguments": arguments}
    return {**call.extra, "id": call.id, "type": "function", "function": function}
