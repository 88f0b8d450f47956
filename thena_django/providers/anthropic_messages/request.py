"""Writes a request in Anthropic's Messages format."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...engine.llm.whole_answer import pop_token_limit
from ...engine.messages import ChatMessage, File, Image, ToolCall
from ...engine.provider import ChatRequest
from ...engine.support.values import clean_text, to_json
from ..shaping.layout import in_written_order
from ..shaping.quirks import Quirk, Quirks
from ..shaping.schemas import can_be_closed, schema_to_enforce
from ..wire import Json, as_base64, as_object, count

#: The API demands a limit. Every current model allows this much, and only what is used is billed.
DEFAULT_MAX_TOKENS = 16_384
_TOOL_CHOICES = {"auto": "auto", "required": "any", "none": "none"}


def write_request(
    model: str, request: ChatRequest, options: Mapping[str, Any], quirks: Quirks
) -> Json:
    body = _translated(dict(options), has_tools=bool(request.tools))
    system = [block for m in request.messages if m.role == "system" for block in _text(m.content)]
    messages = _messages(request)
    mark = body.pop("cache_control", None)
    if mark and Quirk.NO_CACHE_MARKS not in quirks:
        # On blocks, which every gateway takes. The prompt has a mark of its own, since other
        # conversations share it; the last one serves this conversation's next call.
        for blocks in filter(None, (system, messages[-1]["content"] if messages else None)):
            blocks[-1] = blocks[-1] | {"cache_control": mark}
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if form := _output_format(request, quirks):
        body["output_config"] = {"format": form} | as_object(body.get("output_config"))
    if Quirk.NO_THINKING in quirks:
        body["thinking"] = None
    return {"model": model, "system": system or None, "messages": messages} | body


def _translated(options: Json, *, has_tools: bool) -> Json:
    """Translate the options, which may have their names from Chat Completions.

    So an agent's options serve either vendor.
    """
    options.pop("stream_options", None)
    budget = count(as_object(options.get("thinking")).get("budget_tokens"))
    options["max_tokens"] = pop_token_limit(options) or DEFAULT_MAX_TOKENS + budget
    if stop := options.pop("stop", None):
        options["stop_sequences"] = [stop] if isinstance(stop, str) else list(stop)
    if effort := options.pop("reasoning_effort", None):
        options["output_config"] = as_object(options.get("output_config")) | {"effort": effort}
    choice = _tool_choice(options.get("tool_choice"), options.pop("parallel_tool_calls", None))
    return options | {"tool_choice": choice if has_tools else None}


def _tool_choice(choice: Any, in_parallel: bool | None) -> Json | None:
    if isinstance(choice, str):
        choice = {"type": _TOOL_CHOICES.get(choice, choice)}
    elif function := as_object(choice).get("function"):
        choice = {"type": "tool", **function}
    if in_parallel is False and as_object(choice).get("type") != "none":
        choice = {"type": "auto", "disable_parallel_tool_use": True} | as_object(choice)
    return as_object(choice) or None


def _output_format(request: ChatRequest, quirks: Quirks) -> Json | None:
    from anthropic import transform_schema

    if not (schema := schema_to_enforce(request, quirks)) or not can_be_closed(schema):
        return None
    try:
        return {"type": "json_schema", "schema": transform_schema(schema)}
    except ValueError:  # It has a field of any type.
        return None


def _messages(request: ChatRequest) -> list[Json]:
    messages: list[Json] = []
    for message in request.messages:
        if message.role == "system" or not (blocks := list(_blocks(message))):
            continue
        role = "assistant" if message.role == "assistant" else "user"
        # The results of one answer's calls must come in one message.
        if role == "user" and messages and messages[-1]["role"] == "user":
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    return messages


def _blocks(message: ChatMessage) -> Iterator[Json]:
    if message.role == "assistant":
        for piece, item in in_written_order(message):
            if isinstance(piece, ToolCall):
                arguments = to_json(piece.arguments)
                yield {"type": "tool_use", "id": piece.id, "name": piece.name, "input": arguments}
            else:
                yield from [item] if piece is None else _text(piece)
        return
    files = [_file(part) for part in message.parts]
    if message.role == "user":
        yield from [*files, *_text(message.content)]
        return
    text = clean_text(message.content)
    yield {
        "type": "tool_result",
        "tool_use_id": message.tool_call_id,
        "content": [*_text(text), *files] if files else text or "Failed." * message.is_error,
        "is_error": message.is_error,
    }


def _text(text: str) -> list[Json]:
    """A block, or none for blank text, which is refused."""
    return [{"type": "text", "text": text}] if (text := clean_text(text)).strip() else []


def _file(part: Image | File) -> Json:
    source = {"type": "base64", "media_type": part.content_type, "data": as_base64(part)}
    return {"type": "image" if isinstance(part, Image) else "document", "source": source}
