"""Writes a request in the Responses format."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...engine.llm.whole_answer import pop_token_limit
from ...engine.messages import ChatMessage, ToolCall
from ...engine.provider import ChatRequest
from ...engine.support.values import clean_text
from ..shaping.layout import in_written_order
from ..shaping.quirks import Quirk, Quirks
from ..shaping.schemas import schema_to_enforce
from ..wire import Json, as_data_url, as_object, file_name_of, write_arguments


def write_request(
    model: str, request: ChatRequest, options: Mapping[str, Any], quirks: Quirks
) -> Json:
    system = [each.content for each in request.messages if each.role == "system"]
    body: Json = {
        "model": model,
        "instructions": clean_text("\n\n".join(system)) or None,
        "input": [item for message in request.messages for item in _items(message)],
        "store": False,
        "include": None if Quirk.NO_INCLUDE in quirks else ["reasoning.encrypted_content"],
    }
    body |= _translated(dict(options))
    if request.tools:
        # Left out, `strict` is on, and makes every optional parameter required.
        body["tools"] = [{"type": "function", **vars(t), "strict": False} for t in request.tools]
    else:
        body |= {"tool_choice": None, "parallel_tool_calls": None}
    if schema := schema_to_enforce(request, quirks):
        is_strict = Quirk.STRICT_SCHEMA in quirks
        form = {"type": "json_schema", "name": "answer", "schema": schema, "strict": is_strict}
        body["text"] = {"format": form} | as_object(body.get("text"))
    return body


def _translated(options: Json) -> Json:
    """Translate the options from their names in Chat Completions, which serve either API."""
    options.pop("stream_options", None)
    options["max_output_tokens"] = pop_token_limit(options)
    if form := as_object(options.pop("response_format", None)):
        options["format"] = {"type": form.get("type"), **as_object(form.get("json_schema"))}
    for name, section, key in (
        ("reasoning_effort", "reasoning", "effort"),
        ("verbosity", "text", "verbosity"),
        ("format", "text", "format"),
    ):
        if (value := options.pop(name, None)) is not None:
            options[section] = as_object(options.get(section)) | {key: value}
    if function := as_object(options.get("tool_choice")).get("function"):
        options["tool_choice"] = {"type": "function", **function}
    return options


def _items(message: ChatMessage) -> Iterator[Json]:
    if message.role == "user":
        yield {"role": "user", "content": _content(message)}
    elif message.role == "tool":
        output = _content(message)
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": output}
    elif message.role == "assistant":
        for piece, fields in in_written_order(message):
            if isinstance(piece, ToolCall):
                call = {"call_id": piece.id, "name": piece.name}
                yield {
                    "type": "function_call",
                    **call,
                    "arguments": write_arguments(piece),
                } | fields
            else:
                yield fields if piece is None else _said(clean_text(piece), fields)


def _said(text: str, fields: Json) -> Json:
    message: Json = {"type": "message", "role": "assistant", "content": text} | fields
    if "id" in fields:  # With an id, it must have the form in which the server gave it.
        part = {"type": "output_text", "text": text, "annotations": []}
        message |= {"status": "completed", "content": [part]}
    return message


def _content(message: ChatMessage) -> str | list[Json]:
    text = clean_text(message.content)
    if not (message.images or message.files):
        return text
    return [
        *([{"type": "input_text", "text": text}] if text else []),
        *(
            {"type": "input_image", "image_url": as_data_url(image), "detail": "auto"}
            for image in message.images
        ),
        *(
            {"type": "input_file", "filename": file_name_of(file), "file_data": as_data_url(file)}
            for file in message.files
        ),
    ]
