"""How particular vendors differ from the plain formats: what they add, and what they refuse."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from . import anthropic
from .refusals import (
    Refusal,
    Refusals,
    check_file,
    check_length,
    check_name,
    check_strict,
    is_image,
    openai_refusal,
)
from .signatures import Seals

Body = dict[str, Any]
Rule = Callable[[Body, Seals], Refusals]

#: Azure's filter refuses a request that holds this word.
FILTERED_WORD = "blorptastic"
GEMINI_STAND_IN = "skip_thought_signature_validator"
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "name"}
_CALL_FIELDS = {"id", "type", "function", "index"}


@dataclass(frozen=True)
class Vendor:
    #: The rules of each API that it serves. Any other answers 404.
    apis: dict[str, Sequence[Rule]]
    #: Where a chat answer has its reasoning: a field of the message, "thought_signature" or "".
    reasoning_in: str = ""
    #: The id that it gives a scripted call.
    call_id: Callable[[Body], str] | None = None


def _calls(body: Body) -> Iterator[tuple[int, int, Body]]:
    for number, message in enumerate(body["messages"]):
        for index, each in enumerate(message.get("tool_calls") or []):
            yield number, index, each


def _unknown_fields(body: Body, known: Sequence[str] = ()) -> Iterator[tuple[int, str, list[Any]]]:
    """Each as its message's number and role, and its path in the message."""
    for number, message in enumerate(body["messages"]):
        for key in sorted(message.keys() - _MESSAGE_FIELDS - set(known)):
            yield number, message["role"], [key]
    for number, index, each in _calls(body):
        for key in sorted(each.keys() - _CALL_FIELDS):
            yield number, "assistant", ["tool_calls", index, key]


def _json_schema(body: Body) -> Body | None:
    return (body.get("response_format") or {}).get("json_schema")


def _digest(call: Body) -> str:
    return hashlib.sha256(call["id"].encode()).hexdigest()


def openai(body: Body, seals: Seals) -> Refusals:
    for number, index, each in _calls(body):
        param = f"messages[{number}].tool_calls[{index}]"
        yield from check_length(each["id"], 40, f"{param}.id")
        yield from check_name(each["function"]["name"], f"{param}.function.name")
    for number, message in enumerate(body["messages"]):
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            yield from _openai_part(part, message["role"], number)
    if (wanted := _json_schema(body)) and wanted.get("strict"):
        owner = f"response_format '{wanted['name']}'"
        yield from check_strict(wanted["schema"], owner, "response_format")


def _openai_part(part: Body, role: str, number: int) -> Refusals:
    if part["type"] == "file":
        yield from check_file(part["file"])
    elif part["type"] == "image_url" and role != "user":
        yield openai_refusal(
            f"Invalid 'messages[{number}]'. Image URLs are only allowed for messages with role "
            f"'user', but this message with role '{role}' contains an image URL.",
            f"messages[{number}]",
            "invalid_value",
        )
    elif part["type"] == "image_url" and not is_image(part["image_url"]["url"]):
        yield openai_refusal(
            "You uploaded an unsupported image. Please make sure your image has of one the "
            "following formats: ['png', 'jpeg', 'gif', 'webp'].",
            code="invalid_image_format",
        )


def openai_current(body: Body, seals: Seals) -> Refusals:
    if "max_tokens" in body:
        yield openai_refusal(
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
            "max_tokens",
            "unsupported_parameter",
        )
    if body.get("tools") and body.get("reasoning_effort") != "none":
        yield openai_refusal(
            f"Function tools with reasoning_effort are not supported for {body['model']} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'.",
            "reasoning_effort",
        )


def responses_only(body: Body, seals: Seals) -> Refusals:
    message = "This model is only supported in v1/responses and not in v1/chat/completions."
    yield openai_refusal(message, "model", status=404)


def azure(body: Body, seals: Seals) -> Refusals:
    if FILTERED_WORD in json.dumps(body):
        yield openai_refusal(
            "The response was filtered due to the prompt triggering Azure OpenAI's content "
            "management policy. Please modify your prompt and retry.",
            "prompt",
            "content_filter",
            type=None,
            innererror={
                "code": "ResponsibleAIPolicyViolation",
                "content_filter_result": {"hate": {"filtered": True, "severity": "medium"}},
            },
        )


def deepseek(body: Body, seals: Seals) -> Refusals:
    said = [each for each in body["messages"] if each["role"] == "assistant"]
    if body.get("tools") and any(each.get("reasoning_content") is None for each in said):
        message = "The `reasoning_content` in the thinking mode must be passed back to the API."
        yield openai_refusal(message, code="invalid_request_error")
    if _json_schema(body):
        message = "This response_format type is unavailable now"
        yield openai_refusal(message, code="invalid_request_error")


def kimi(body: Body, seals: Seals) -> Refusals:
    for number, message in enumerate(body["messages"]):
        if message.get("tool_calls") and not message.get("reasoning_content"):
            yield openai_refusal(
                "thinking is enabled but reasoning_content is missing in assistant tool call "
                f"message at index {number}"
            )


def gemini(body: Body, seals: Seals) -> Refusals:
    def refusal(message: str) -> Refusal:
        error = {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}
        return Refusal(message, [{"error": error}])

    for key in sorted(body.keys() & {"store", "metadata", "prediction", "prompt_cache_key"}):
        yield refusal(f'Invalid JSON payload received. Unknown name "{key}": Cannot find field.')
    users = [number for number, each in enumerate(body["messages"]) if each["role"] == "user"]
    for number, index, each in _calls(body):
        token = each.get("extra_content", {}).get("google", {}).get("thought_signature")
        if not token and index == 0 and number > max(users, default=0):
            yield refusal(
                "Function call is missing a thought_signature in functionCall parts. This is "
                "required for tools to work correctly, and missing thought_signature may lead to "
                "degraded model performance. Additional data, function call "
                f"`default_api:{each['function']['name']}` , position {number + 1}. Please refer "
                "to https://ai.google.dev/gemini-api/docs/thought-signatures for more details."
            )
        if token and token != GEMINI_STAND_IN and (token not in seals or seals[token].is_revoked):
            yield refusal("Corrupted thought signature.")


def mistral(body: Body, seals: Seals) -> Refusals:
    def refusal(message: Any, kind: str, code: str | None, status: int = 400) -> Refusal:
        error = {"object": "error", "message": message, "type": kind, "param": None, "code": code}
        return Refusal(str(message), error, status)

    extra = {"type": "extra_forbidden", "msg": "Extra inputs are not permitted"}
    if detail := [
        extra | {"loc": ["body", "messages", number, role, *path]}
        for number, role, path in _unknown_fields(body)
    ]:
        yield refusal({"detail": detail}, "invalid_request_error", None, 422)
    for _, _, each in _calls(body):
        if not re.fullmatch("[a-zA-Z0-9]{9}", each["id"]):
            message = (
                f"Tool call id was {each['id']} but must be a-z, A-Z, 0-9, with a length of 9."
            )
            yield refusal(message, "invalid_function_call", "3280")
        if not re.fullmatch("[a-zA-Z0-9_-]{1,64}", name := each["function"]["name"]):
            message = (
                f"Function name was {name} but must be a-z, A-Z, 0-9, or contain underscores and "
                "dashes, with a maximum length of 64."
            )
            yield refusal(message, "invalid_function_call", "3280")
    roles = [each["role"] for each in body["messages"]]
    if ("tool", "user") in pairwise(roles):
        message = "Unexpected role 'user' after role 'tool'"
        yield refusal(message, "invalid_request_message_order", "3230")
    if roles[-1] == "assistant":
        message = (
            "Expected last role User or Tool (or Assistant with prefix True) for serving but got "
            "assistant"
        )
        yield refusal(message, "invalid_request_message_order", "3230")


def groq(body: Body, seals: Seals) -> Refusals:
    for number, role, path in _unknown_fields(body, ["reasoning"]):
        yield openai_refusal(
            f"'messages.{number}' : for 'role:{role}' the following must be satisfied"
            f"[('messages.{number}' : property '{path[-1]}' is unsupported)]"
        )


def cerebras(body: Body, seals: Seals) -> Refusals:
    for number, role, path in _unknown_fields(body, ["reasoning"]):
        place = ".".join(map(str, ["messages", number, role, *path]))
        message = f"{place}: property '{place}' is unsupported"
        flat = openai_refusal(message, "validation_error", "wrong_api_format").body["error"]
        yield Refusal(message, flat)


def openrouter(body: Body, seals: Seals) -> Refusals:
    for number, message in enumerate(body["messages"]):
        for detail in message.get("reasoning_details") or []:
            seal = seals.get(detail.get("signature") or detail.get("data"))
            if seal is None or seal.is_revoked or detail.get("text", seal.text) != seal.text:
                cause = anthropic.bad_signature(f"messages.{number}.content.0")
                metadata = {"raw": json.dumps(cause.body), "provider_name": "Anthropic"}
                error = {"message": "Provider returned error", "code": 400, "metadata": metadata}
                yield Refusal(cause.message, {"error": error})


def no_json_schema(body: Body, seals: Seals) -> Refusals:
    if _json_schema(body):
        yield openai_refusal(
            "This model does not support response format `json_schema`. See supported models at "
            "https://console.groq.com/docs/structured-outputs#supported-models",
            "response_format",
        )


def demands_strict(body: Body, seals: Seals) -> Refusals:
    if "response_format" not in body:
        return
    if not (wanted := _json_schema(body)):
        yield openai_refusal("response_format.type: Input should be 'json_schema'")
    elif wanted.get("strict") is not True:
        yield openai_refusal("response_format.json_schema.strict: Input should be True")
    else:
        for reason in anthropic.schema_limits(wanted["schema"]):
            yield openai_refusal(f"response_format.json_schema.schema: {reason}")


def _alternates(body: Body) -> bool:
    """Whether turns go user, assistant, user. A template does not count calls and results."""
    roles = [
        each["role"]
        for each in body["messages"]
        if each["role"] in ("user", "assistant") and not each.get("tool_calls")
    ]
    return all((role == "user") == (place % 2 == 0) for place, role in enumerate(roles))


def vllm_template(body: Body, seals: Seals) -> Refusals:
    if body["messages"][0]["role"] == "system":
        yield openai_refusal("System role not supported", code=400, type="BadRequestError")
    if not _alternates(body):
        message = "Conversation roles must alternate user/assistant/user/assistant/..."
        yield openai_refusal(message, code=400, type="BadRequestError")


def llama_cpp_template(body: Body, seals: Seals) -> Refusals:
    if not _alternates(body):
        message = (
            "After the optional system message, conversation roles must alternate user and "
            "assistant roles except for tool calls and results."
        )
        yield openai_refusal(message, code=500, status=500, type="server_error")


def no_tools(message: str, status: int = 400) -> Rule:
    def rule(body: Body, seals: Seals) -> Refusals:
        if body.get("tools"):
            yield openai_refusal(message, status=status)

    return rule


_NEEDS_FLAGS = (
    '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
)

VENDORS = {
    "": Vendor({"chat": [], "responses": [], "messages": []}, "reasoning_content"),
    "openai": Vendor({"chat": [openai_current, openai], "responses": []}),
    "openai-older": Vendor({"chat": [openai], "responses": []}),
    "responses-only": Vendor({"chat": [responses_only], "responses": []}),
    "azure": Vendor({"chat": [openai, azure], "responses": [azure]}),
    "claude": Vendor({"messages": [anthropic.newest_models]}),
    "claude-older": Vendor({"messages": [anthropic.older_models]}),
    "deepseek": Vendor({"chat": [deepseek]}, "reasoning_content"),
    "kimi": Vendor(
        {"chat": [kimi]},
        "reasoning_content",
        lambda call: f"functions.{call['function']['name']}:{call['id'].removeprefix('call_')}",
    ),
    "gemini": Vendor({"chat": [gemini]}, "thought_signature"),
    "mistral": Vendor({"chat": [mistral]}, call_id=lambda call: _digest(call)[:9]),
    "groq": Vendor({"chat": [groq, no_json_schema]}, "reasoning"),
    # Behind a router, which renames the reasoning: it refuses the field that it sent.
    "cerebras": Vendor({"chat": [cerebras]}, "reasoning_content"),
    "openrouter": Vendor({"chat": [openrouter]}, "reasoning_details"),
    "vllm-template": Vendor(
        {"chat": [vllm_template]}, call_id=lambda call: f"chatcmpl-tool-{_digest(call)[:32]}"
    ),
    "llama.cpp-template": Vendor({"chat": [llama_cpp_template]}, "reasoning_content"),
    "no-json-schema": Vendor({"chat": [no_json_schema]}),
    "demands-strict": Vendor({"chat": [demands_strict]}),
    "vllm-no-tools": Vendor({"chat": [no_tools(_NEEDS_FLAGS)]}),
    "llama.cpp-no-tools": Vendor({"chat": [no_tools("tools param requires --jinja flag", 500)]}),
    "ollama-no-tools": Vendor(
        {"chat": [no_tools("registry.ollama.ai/library/gemma3:1b does not support tools")]}
    ),
}
