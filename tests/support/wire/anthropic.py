"""Anthropic's Messages API."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .refusals import (
    IMAGE_TYPES,
    LOOK_AROUND,
    NAME,
    PDF,
    Refusal,
    Refusals,
    decoded,
    faults,
    kind_of,
    subschemas,
)
from .script import Reply, Stream, halves, words
from .signatures import Seals, unseal

if TYPE_CHECKING:
    from .vendors import Vendor

PATH = "/v1/messages"
MAX_IMAGE_SIZE = 5 * 1024 * 1024
Body = dict[str, Any]

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_FIELDS = {
    *("model", "max_tokens", "messages", "system", "stream", "tools", "tool_choice", "thinking"),
    *("output_config", "cache_control", "stop_sequences", "temperature", "top_p", "top_k"),
    *("metadata", "service_tier", "inference_geo", "speed", "container", "diagnostics"),
}
_TOOL_FIELDS = {"name", "description", "input_schema", "type", "strict", "cache_control"}
#: The fields that each type of block must have, and those that it may.
_BLOCK_FIELDS = {
    "text": ({"text"}, {"cache_control", "citations"}),
    "image": ({"source"}, {"cache_control"}),
    "document": ({"source"}, {"cache_control", "title", "context", "citations"}),
    "tool_use": ({"id", "name", "input"}, {"cache_control", "caller"}),
    "tool_result": ({"tool_use_id"}, {"cache_control", "content", "is_error"}),
    "thinking": ({"thinking", "signature"}, set()),
    "redacted_thinking": ({"data"}, set()),
}
_THINKING = ("thinking", "redacted_thinking")


def whole(reply: Reply, asked: Body, vendor: "Vendor", seals: Seals) -> Body:
    content: list[Body] = []
    if reply.reasoning:
        signature = seals.issue(reply.reasoning, _prefix(asked, len(asked["messages"])))
        content.append({"type": "thinking", "thinking": reply.reasoning, "signature": signature})
    if text := "".join(reply.text):
        content.append({"type": "text", "text": text})
    for each in reply.tool_calls:
        call_id, function = each["id"].replace("call_", "toolu_"), each["function"]
        arguments = _object(function["arguments"])
        content.append(
            {"type": "tool_use", "id": call_id, "name": function["name"], "input": arguments}
        )
    prompt, completion = reply.usage or (0, 0)
    return {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": content,
        "stop_reason": _STOP_REASONS.get(reply.ending, reply.ending),
        "stop_sequence": None,
        "usage": {
            "input_tokens": prompt - reply.cached_tokens - reply.cache_write_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
            "output_tokens": completion,
            "output_tokens_details": {"thinking_tokens": reply.reasoning_tokens},
        },
    }


def _object(arguments: str) -> Any:
    # A whole answer has no place for JSON that was cut.
    try:
        return json.loads(arguments)
    except ValueError:
        return {}


def streamed(reply: Reply, asked: Body, vendor: "Vendor", seals: Seals) -> list[bytes]:
    stream, message = Stream(is_named=True), whole(reply, asked, vendor, seals)
    usage = message["usage"] | {"output_tokens": 1, "output_tokens_details": None}
    begun = message | {"content": [], "stop_reason": None, "usage": usage}
    stream.add({"type": "message_start", "message": begun})
    stream.add({"type": "ping"})
    arguments = (each["function"]["arguments"] for each in reply.tool_calls)
    for index, block in enumerate(message["content"]):
        if block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [("thinking_delta", "thinking", word) for word in words(block["thinking"])]
            deltas.append(("signature_delta", "signature", block["signature"]))
        elif block["type"] == "text":
            empty, deltas = {"text": ""}, [("text_delta", "text", each) for each in reply.pieces]
        else:
            written = next(arguments)
            pieces = halves("" if written == "{}" else written)
            empty, deltas = {"input": {}}, [("input_json_delta", "partial_json", p) for p in pieces]
        stream.add({"type": "content_block_start", "index": index, "content_block": block | empty})
        for kind, key, piece in deltas:
            event = {"index": index, "delta": {"type": kind, key: piece}}
            stream.add(
                {"type": "content_block_delta"} | event, ends_chunk=block["type"] != "thinking"
            )
        stream.add({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    stream.add(
        {"type": "message_delta", "delta": ending, "usage": message["usage"]}, ends_chunk=True
    )
    stream.add({"type": "message_stop"}, ends_chunk=True)
    return stream.chunks


def error_body(reply: Reply) -> Body:
    kind = _ERROR_TYPES.get(reply.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": reply.body["error"]["message"]}}


def _blocks(content: Any) -> list[Body]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _placed_blocks(body: Body) -> Iterator[tuple[str, Body]]:
    """Every block with its path, those in results too."""
    for index, block in enumerate(_blocks(body.get("system") or [])):
        yield f"system.{index}", block
    for number, message in enumerate(body["messages"]):
        for index, block in enumerate(_blocks(message.get("content"))):
            yield (place := f"messages.{number}.content.{index}"), block
            if isinstance(block.get("content"), list):
                for inner, each in enumerate(block["content"]):
                    yield f"{place}.tool_result.content.{inner}", each


def _turns(body: Body) -> list[tuple[int, str, list[Body]]]:
    """The messages with their numbers, neighbours of one role joined as the server joins them."""
    turns: list[tuple[int, str, list[Body]]] = []
    for number, message in enumerate(body["messages"]):
        if not turns or turns[-1][1] != message["role"]:
            turns.append((number, message["role"], []))
        turns[-1][2].extend(_blocks(message["content"]))
    return turns


def _prefix(body: Body, length: int) -> list[Any]:
    """What a thinking block that follows so many messages is bound to."""

    def plain(blocks: list[Body]) -> list[Body]:
        kept = (each for each in blocks if each.get("type") not in _THINKING)
        return [{key: each[key] for key in each.keys() - {"cache_control"}} for each in kept]

    earlier = _turns({"messages": body["messages"][:length]})
    head = [plain(_blocks(body.get("system"))), plain(body.get("tools", []))]
    return head + [(role, plain(blocks)) for _, role, blocks in earlier]


def read(body: Body) -> Iterator[tuple[Any, ...]]:
    yield from _read_blocks("system", body.get("system") or [])
    for message in body["messages"]:
        yield from _read_blocks(message["role"], message["content"])


def _read_blocks(role: str, content: Any) -> Iterator[tuple[Any, ...]]:
    for block in _blocks(content):
        match block["type"]:
            case "text":
                yield role, block["text"]
            case "thinking":
                yield "reasoning", unseal(block["signature"])
            case "tool_use":
                yield "call", block["name"], block["input"]
            case "tool_result":
                yield from _read_blocks("result", block.get("content"))
            case "image" | "document" as kind:
                source = block["source"]
                kind = kind.replace("document", "file")
                yield kind, source["media_type"], decoded(source["data"])


def output_schema(body: Body) -> Body | None:
    return body.get("output_config", {}).get("format", {}).get("schema")


def _refusal(message: str) -> Refusal:
    error = {"type": "invalid_request_error", "message": message}
    return Refusal(message, {"type": "error", "error": error})


def bad_signature(place: str, reason: str = "") -> Refusal:
    return _refusal(f"{place}: Invalid `signature` in `thinking` block{reason}")


def check(body: Body, headers: Mapping[str, str], seals: Seals) -> Refusals:
    if malformed := list(faults(map(_refusal, _malformed(body, headers)))):
        yield from malformed
        return
    yield from faults(map(_refusal, [*_bad_blocks(body), *_bad_turns(body)]))
    for place, block in _placed_blocks(body):
        if block["type"] in _THINKING:
            seal = seals.get(block.get("signature", block.get("data")))
            if not seal or seal.is_revoked:
                yield replace(bad_signature(place), is_fault=not seal)
        elif block.get("source", {}).get("type") == "base64":
            yield from map(_refusal, _bad_file(place, block))
    for reason in schema_limits(output_schema(body)):
        yield _refusal(f"output_config.format.schema: {reason}")


def _fields(place: str, given: Body, needed: set[str], optional: set[str]) -> Iterator[str]:
    yield from (f"{place}{key}: Field required" for key in sorted(needed) if given.get(key) is None)
    for key in sorted(given.keys() - needed - optional):
        yield f"{place}{key}: Extra inputs are not permitted"


def _malformed(body: Body, headers: Mapping[str, str]) -> Iterator[str]:
    if "anthropic-version" not in headers:
        yield "anthropic-version: header is required"
    yield from _fields("", body, {"model", "max_tokens", "messages"}, _FIELDS)
    if not body.get("messages"):
        yield "messages: at least one message is required"
        return
    for number, tool in enumerate(body.get("tools", [])):
        yield from _fields(f"tools.{number}.custom.", tool, {"name", "input_schema"}, _TOOL_FIELDS)
    if wanted := body.get("output_config", {}).get("format"):
        yield from _fields("output_config.format.", wanted, {"type", "schema"}, set())
    for number, message in enumerate(body["messages"]):
        yield from _fields(f"messages.{number}.", message, {"role", "content"}, set())
        if message.get("role") not in ("user", "assistant"):
            yield f"messages.{number}.role: Input should be 'user' or 'assistant'"
    for place, block in _placed_blocks(body):
        if (kind := block.get("type")) in _BLOCK_FIELDS:
            needed, optional = _BLOCK_FIELDS[kind]
            yield from _fields(f"{place}.{kind}.", block, needed, optional | {"type"})
        else:
            yield f"{place}: Input tag '{kind}' found using 'type' does not match any expected tag"


def _bad_blocks(body: Body) -> Iterator[str]:
    blocks = list(_placed_blocks(body))
    for place, block in blocks:
        if block["type"] == "text" and not block["text"]:
            yield "messages: text content blocks must be non-empty"
        elif block["type"] == "text" and not block["text"].strip():
            yield "messages: text content blocks must contain non-whitespace text"
        elif block["type"] == "tool_use" and not re.fullmatch(NAME, block["id"]):
            yield f"{place}.tool_use.id: String should match pattern '{NAME}'"
        elif block["type"] == "tool_use" and not isinstance(block["input"], dict):
            yield f"{place}.tool_use.input: Input should be an object"
    holders = [body, *body.get("tools", []), *(block for _, block in blocks)]
    if (count := sum(bool(each.get("cache_control")) for each in holders)) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {count}."


def _bad_turns(body: Body) -> Iterator[str]:
    due: list[str] = []
    for number, role, blocks in [*_turns(body), (len(body["messages"]), "", [])]:
        for block in blocks:
            if block["type"] != "tool_result":
                break
            if block["tool_use_id"] in due:
                due.remove(block["tool_use_id"])
                continue
            yield (
                f"messages.{number}.content.0: unexpected `tool_use_id` found in `tool_result` "
                f"blocks: {block['tool_use_id']}. Each `tool_result` block must have a "
                "corresponding `tool_use` block in the previous message."
            )
        if due:
            yield (
                f"messages.{number}: `tool_use` ids were found without `tool_result` blocks "
                f"immediately after: {', '.join(due)}. Each `tool_use` block must have a "
                "corresponding `tool_result` block in the next message."
            )
        if role == "user" and not blocks:
            yield f"messages.{number}: user messages must have non-empty content"
        due = [block["id"] for block in blocks if block["type"] == "tool_use"]
    for number, message in enumerate(body["messages"]):
        # This server writes one in an answer, so two are from two answers.
        if sum(block["type"] == "thinking" for block in _blocks(message["content"])) > 1:
            yield (
                f"messages.{number}.content.1: `thinking` or `redacted_thinking` blocks in the "
                "latest assistant message cannot be modified. These blocks must remain as they "
                "were in the original response."
            )


def _bad_file(place: str, block: Body) -> Iterator[str]:
    declared, content = block["source"]["media_type"], decoded(block["source"]["data"])
    if block["type"] == "document":
        if (declared, kind_of(content)) != (PDF, PDF):
            yield f"{place}.pdf.source.base64.data: The PDF specified was not valid."
    elif (size := len(block["source"]["data"])) > MAX_IMAGE_SIZE:
        yield (
            f"{place}.image.source.base64: image exceeds 5 MB maximum: "
            f"{size} bytes > {MAX_IMAGE_SIZE} bytes"
        )
    elif kind_of(content) not in IMAGE_TYPES:
        yield "Could not process image"
    elif kind_of(content) != declared:
        yield (
            f"{place}.image.source.base64.data: Image does not match the provided media type "
            f"{declared}"
        )


def schema_limits(schema: Body | None) -> Iterator[str]:
    """Why a schema cannot be enforced."""
    for part in subschemas(schema):
        kind = part.get("type")
        if kind == "object" and part.get("additionalProperties") is not False:
            yield "For 'object' type, 'additionalProperties' must be explicitly set to false"
        for key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "maxItems"):
            if key in part:
                yield f"For '{kind}' type, property '{key}' is not supported"
        if part.get("minItems", 0) > 1:
            yield "For 'array' type, 'minItems' values other than 0 or 1 are not supported"
        if LOOK_AROUND.search(part.get("pattern", "")):
            yield "Invalid regex in pattern field"
    for name, definition in (schema or {}).get("$defs", {}).items():
        if any(part.get("$ref") == f"#/$defs/{name}" for part in subschemas(definition)):
            yield "Circular reference detected"


def newest_models(body: Body, seals: Seals) -> Refusals:
    for key in sorted(body.keys() & {"temperature", "top_p", "top_k"}):
        yield _refusal(f"`{key}` is deprecated for this model.")
    if body["messages"][-1]["role"] == "assistant":
        yield _refusal(
            "This model does not support assistant message prefill. "
            "The conversation must end with a user message."
        )
    binding = body.get("thinking", {}).get("block_binding", {})
    if binding.get("prefix_mismatch_behavior") == "drop_block":
        return
    for number, message in enumerate(body["messages"]):
        for index, block in enumerate(_blocks(message["content"])):
            seal = seals.get(block.get("signature"))
            if seal and seal.bound_to not in (None, _prefix(body, number)):
                yield bad_signature(
                    f"messages.{number}.content.{index}",
                    ". The block is bound to a different conversation. Remove the block, or set "
                    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block". That '
                    "setting requires the `thinking-binding-controls-2026-08-01` value in the "
                    "`anthropic-beta` header.",
                )


def older_models(body: Body, seals: Seals) -> Refusals:
    if body.get("thinking", {}).get("type") != "enabled":
        return
    # The turn that is under way began after the last user message that holds no result.
    opening = None
    for number, role, blocks in _turns(body):
        if role == "assistant":
            opening = opening or (number, blocks[0]["type"])
        elif blocks[0]["type"] != "tool_result":
            opening = None
    if opening and opening[1] not in _THINKING:
        yield _refusal(
            f"messages.{opening[0]}.content.0.type: Expected `thinking` or `redacted_thinking`, "
            f"but found `{opening[1]}`. When `thinking` is enabled, a final `assistant` message "
            "must start with a thinking block (preceeding the lastmost set of `tool_use` and "
            "`tool_result` blocks). We recommend you include thinking blocks from previous turns. "
            "To avoid this requirement, disable `thinking`."
        )
