"""What a span holds only with TRACE_CONTENT, masked as it is for staff and in the schemas' form."""

from collections.abc import Sequence
from typing import Any

from ..conf import get_settings
from ..conf.functions import get_mask
from ..engine.messages import ChatMessage, Image
from ..engine.provider import ChatResponse
from ..engine.support.secrets import mask_named_secrets, summarise_error
from ..engine.support.values import clean_text, shorten, to_json

#: Of one text. A collector refuses a whole batch of spans that is too large.
MAX_TEXT_LENGTH = 10_000
#: Of a request's history, the latest.
MAX_MESSAGES = 50


def is_wanted() -> bool:
    return get_settings().TRACE_CONTENT


def masked(value: object) -> Any:
    return _encodable(mask_named_secrets(to_json(value, _masked_text)))


def error_text(error: BaseException | str) -> str:
    return _masked_text(error if isinstance(error, str) else summarise_error(error, get_mask()))


def of_request(messages: Sequence[ChatMessage]) -> dict[str, Any]:
    system = [part for each in messages if each.role == "system" for part in _parts(each)]
    history = [each for each in messages if each.role != "system"][-MAX_MESSAGES:]
    return {
        "gen_ai.system_instructions": system or None,
        "gen_ai.input.messages": [{"role": each.role, "parts": _parts(each)} for each in history],
    }


def of_response(response: ChatResponse) -> dict[str, Any]:
    answer = ChatMessage("assistant", response.text, response.tool_calls)
    return {"gen_ai.output.messages": [{"role": "assistant", "parts": _parts(answer)}]}


def _parts(message: ChatMessage) -> list[Any]:
    parts: list[Any] = []
    if message.role == "tool":
        result = {"id": message.tool_call_id, "response": message.content}
        parts.append({"type": "tool_call_response", **result})
    elif message.content:
        parts.append({"type": "text", "content": message.content})
    for call in message.tool_calls:
        about = {"id": call.id, "name": call.name, "arguments": call.arguments}
        parts.append({"type": "tool_call", **about})
    for file in message.parts:  # Never its bytes.
        modality = "image" if isinstance(file, Image) else "document"
        parts.append({"type": "blob", "modality": modality, "mime_type": file.content_type})
    return list(map(masked, parts))


def _masked_text(text: str) -> str:
    return shorten(get_mask()(clean_text(text)), MAX_TEXT_LENGTH)


def _encodable(value: Any) -> Any:
    """OTLP has no integer over 64 bits, and a model may write one."""
    if isinstance(value, dict):
        return {name: _encodable(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    return str(value) if isinstance(value, int) and value.bit_length() > 63 else value
