"""OpenAI's Responses API, on a server that has stored nothing."""

import itertools
import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .refusals import (
    Refusal,
    Refusals,
    check_file,
    check_length,
    check_name,
    check_strict,
    faults,
    is_image,
    openai_refusal,
    read_data_url,
)
from .script import Reply, Stream, halves, words
from .signatures import Seals, unseal
from .vendors import Vendor

PATH = "/v1/responses"
Body = dict[str, Any]

_CUT_FOR = {"length": "max_output_tokens", "content_filter": "content_filter"}
_FIELDS = {
    *("model", "input", "instructions", "include", "store", "stream", "stream_options", "text"),
    *("tools", "tool_choice", "parallel_tool_calls", "max_tool_calls", "max_output_tokens"),
    *("reasoning", "temperature", "top_p", "top_logprobs", "truncation", "metadata", "user"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "service_tier"),
    *("safety_identifier", "frequency_penalty", "presence_penalty", "context_management"),
}
#: The fields that each type of item must have, and those that it may.
_ITEM_FIELDS = {
    "message": ({"role", "content"}, {"phase"}),
    "reasoning": ({"summary"}, {"encrypted_content", "content"}),
    "function_call": ({"call_id", "name", "arguments"}, set()),
    "function_call_output": ({"call_id", "output"}, {"name"}),
}


def whole(reply: Reply, asked: Body, vendor: Vendor, seals: Seals) -> Body:
    cut_for = _CUT_FOR.get(reply.ending)
    return {
        "id": _new_id("resp"),
        "object": "response",
        "created_at": 1,
        "model": asked["model"],
        "status": "incomplete" if cut_for else "completed",
        "incomplete_details": {"reason": cut_for} if cut_for else None,
        "error": None,
        "output": _output(reply, asked, seals),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": asked.get("tools", []),
        "usage": _usage(reply),
    }


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(25)}"


def _output(reply: Reply, asked: Body, seals: Seals) -> list[Body]:
    items = [
        {
            "type": "message",
            "id": _new_id("msg"),
            "status": "completed",
            "role": "assistant",
            "phase": phase,
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }
        for phase, text in [
            ("commentary", reply.commentary),
            ("commentary" if reply.tool_calls else "final_answer", "".join(reply.text)),
        ]
        if text
    ]
    for each in reply.tool_calls:
        ids = {"id": _new_id("fc"), "call_id": each["id"]}
        items.append({"type": "function_call", "status": "completed"} | ids | each["function"])
    if items and reply.ending in _CUT_FOR:
        items[-1]["status"] = "incomplete"
    if reply.reasoning:
        item_id, summary = _new_id("rs"), [{"type": "summary_text", "text": reply.reasoning}]
        token = seals.issue(reply.reasoning, item_id, tuple(each["id"] for each in items))
        shown = summary if asked.get("reasoning", {}).get("summary") else []
        items.insert(
            0, {"type": "reasoning", "id": item_id, "summary": shown, "encrypted_content": token}
        )
    return items


def _usage(reply: Reply) -> Body | None:
    if reply.usage is None:
        return None
    return {
        "input_tokens": reply.usage[0],
        "output_tokens": reply.usage[1],
        "total_tokens": sum(reply.usage),
        "input_tokens_details": {
            "cached_tokens": reply.cached_tokens,
            "cache_write_tokens": reply.cache_write_tokens,
        },
        "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
    }


def streamed(reply: Reply, asked: Body, vendor: Vendor, seals: Seals) -> list[bytes]:
    stream, numbers = Stream(is_named=True), itertools.count()

    def send(kind: str, *, ends_chunk: bool = False, **fields: Any) -> None:
        event = {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}
        stream.add(event, ends_chunk=ends_chunk)

    response = whole(reply, asked, vendor, seals)
    begun = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    send("created", response=response | begun)
    send("in_progress", response=response | begun)
    for index, item in enumerate(response["output"]):
        send("output_item.added", output_index=index, item=_begun(item))
        _send_parts(send, item, reply, {"output_index": index, "item_id": item["id"]})
        send("output_item.done", output_index=index, item=item)
    send(response["status"], response=response, ends_chunk=True)
    return stream.chunks


def _begun(item: Body) -> Body:
    if item["type"] == "reasoning":
        # Only the finished item has all of it.
        return item | {"summary": [], "encrypted_content": item["encrypted_content"][:12]}
    empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
    return item | empty | {"status": "in_progress"}


def _send_parts(send: Callable[..., None], item: Body, reply: Reply, place: Body) -> None:
    if item["type"] == "function_call":
        for half in halves(item["arguments"]):
            send("function_call_arguments.delta", delta=half, ends_chunk=True, **place)
        send("function_call_arguments.done", **place, **{k: item[k] for k in ("name", "arguments")})
    for part in item.get("summary", []):
        at = place | {"summary_index": 0}
        send("reasoning_summary_part.added", part=part | {"text": ""}, **at)
        for word in words(part["text"]):
            send("reasoning_summary_text.delta", delta=word, **at)
        send("reasoning_summary_text.done", text=part["text"], **at)
        send("reasoning_summary_part.done", part=part, **at)
    for part in item.get("content", []):
        at = place | {"content_index": 0}
        send("content_part.added", part=part | {"text": ""}, **at)
        for piece in words(part["text"]) if part["text"] == reply.commentary else reply.pieces:
            send("output_text.delta", delta=piece, logprobs=[], ends_chunk=True, **at)
        send("output_text.done", text=part["text"], logprobs=[], **at)
        send("content_part.done", part=part, **at)


def error_body(reply: Reply) -> Body:
    return reply.body


def _items(body: Body) -> list[Body]:
    given = body.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return [{"type": "message"} | each for each in items]


def _parts(item: Body) -> list[Body]:
    content = item.get("output", item.get("content")) or []
    kind = "output_text" if item.get("role") == "assistant" else "input_text"
    return [{"type": kind, "text": content}] if isinstance(content, str) else content


def read(body: Body) -> Iterator[tuple[Any, ...]]:
    if body.get("instructions"):
        yield "system", body["instructions"]
    for item in _items(body):
        if item.get("encrypted_content"):
            yield "reasoning", unseal(item["encrypted_content"])
        elif item["type"] == "function_call":
            yield "call", item["name"], json.loads(item["arguments"])
        for part in _parts(item):
            if part["type"] == "input_image":
                yield "image", *read_data_url(part["image_url"])
            elif part["type"] == "input_file":
                yield "file", *read_data_url(part["file_data"])
            else:
                yield item.get("role", "result").replace("developer", "system"), part["text"]


def output_schema(body: Body) -> Body | None:
    return body.get("text", {}).get("format", {}).get("schema")


def check(body: Body, headers: Mapping[str, str], seals: Seals) -> Refusals:
    items = _items(body)
    if malformed := list(faults(_check_fields(body, items))):
        yield from malformed
        return
    yield from faults(_check_options(body))
    yield from faults(_check_calls(items))
    yield from _check_reasoning(items, seals)
    for part in (part for item in items for part in _parts(item)):
        if part["type"] == "input_file":
            yield from check_file(part)
        elif part["type"] == "input_image" and not is_image(part["image_url"]):
            message = "The image data you provided does not represent a valid image."
            yield openai_refusal(message, "input", "invalid_value")


def _unknown(param: str) -> Refusal:
    return openai_refusal(f"Unknown parameter: '{param}'.", param, "unknown_parameter")


def _missing(param: str) -> Refusal:
    message = f"Missing required parameter: '{param}'."
    return openai_refusal(message, param, "missing_required_parameter")


def _invalid(value: Any, supported: Any, param: str) -> Refusal:
    listed = " and ".join(f"'{each}'" for each in supported)
    message = f"Invalid value: '{value}'. Supported values are: {listed}."
    return openai_refusal(message, param, "invalid_value")


def _check_fields(body: Body, items: list[Body]) -> Refusals:
    yield from (_missing(key) for key in ("model", "input") if not body.get(key))
    yield from (_unknown(key) for key in sorted(body.keys() - _FIELDS))
    if "include_usage" in body.get("stream_options", {}):
        yield _unknown("stream_options.include_usage")
    for number, tool in enumerate(body.get("tools", [])):
        if "name" not in tool:
            yield _missing(f"tools[{number}].name")
    for number, item in enumerate(items):
        place = f"input[{number}]"
        if item["type"] not in _ITEM_FIELDS:
            yield _invalid(item["type"], _ITEM_FIELDS, place)
            continue
        needed, optional = _ITEM_FIELDS[item["type"]]
        yield from (_missing(f"{place}.{key}") for key in needed if item.get(key) is None)
        unknown = item.keys() - needed - optional - {"type", "id", "status"}
        yield from (_unknown(f"{place}.{key}") for key in sorted(unknown))
        roles = ("assistant", "system", "developer", "user")
        if item.get("role", "user") not in roles:
            yield _invalid(item["role"], roles, place)
        kinds = ("input_text", "input_image", "input_file")
        kinds = ("output_text", "refusal") if item.get("role") == "assistant" else kinds
        for index, part in enumerate([] if item["type"] == "reasoning" else _parts(item)):
            if part.get("type") not in kinds:
                yield _invalid(part.get("type"), kinds, f"{place}.content[{index}]")


def _check_options(body: Body) -> Refusals:
    if (limit := body.get("max_output_tokens") or 16) < 16:
        yield openai_refusal(
            "Invalid 'max_output_tokens': integer below minimum value. "
            f"Expected a value >= 16, but got {limit} instead.",
            "max_output_tokens",
            "integer_below_min_value",
        )
    for number, tool in enumerate(body.get("tools", [])):
        yield from check_name(tool["name"], f"tools[{number}].name")
        if tool.get("strict"):
            owner = f"function '{tool['name']}'"
            yield from check_strict(tool["parameters"], owner, f"tools[{number}].parameters")
    if (wanted := body.get("text", {}).get("format", {})).get("type") == "json_schema":
        if "name" not in wanted:
            yield _missing("text.format.name")
        elif wanted.get("strict", True):
            owner = f"response_format '{wanted['name']}'"
            yield from check_strict(wanted["schema"], owner, "text.format.schema")


def _check_calls(items: list[Body]) -> Refusals:
    unanswered = []
    for number, item in enumerate(items):
        call_id = item.get("call_id", "")
        yield from check_length(call_id, 64, f"input[{number}].call_id")
        if item["type"] == "function_call":
            unanswered.append(call_id)
            yield from check_name(item["name"], f"input[{number}].name")
        elif call_id in unanswered:
            unanswered.remove(call_id)
        elif item["type"] == "function_call_output":
            message = f"No tool call found for function call output with call_id {call_id}."
            yield openai_refusal(message, "input")
    for call_id in unanswered:
        yield openai_refusal(f"No tool output found for function call {call_id}.", "input")


def _check_reasoning(items: list[Body], seals: Seals) -> Refusals:
    tokens = {item.get("encrypted_content") for item in items}
    needed = {
        companion: seal.bound_to
        for token, seal in seals.items()
        if token not in tokens
        for companion in seal.companions
    }
    for item, following in itertools.zip_longest(items, items[1:], fillvalue={}):
        if item["type"] == "reasoning":
            yield from _check_reasoning_item(item, following, seals)
        elif item.get("id") in needed:
            message = (
                f"Item '{item['id']}' of type '{item['type']}' was provided without its required "
                f"'reasoning' item: '{needed[item['id']]}'."
            )
            yield replace(openai_refusal(message, "input"), is_fault=True)


def _check_reasoning_item(item: Body, following: Body, seals: Seals) -> Refusals:
    item_id, token = item.get("id"), item.get("encrypted_content")
    seal = seals.get(token)
    if not token:
        refusal = openai_refusal(
            f"Item with id '{item_id}' not found. Items are not persisted when `store` is set to "
            "false. Try again with `store` set to true, or remove this item from your input.",
            "input",
            status=404,
        )
        yield replace(refusal, is_fault=True)
    elif not seal or seal.is_revoked or (item_id and seal.bound_to not in (None, item_id)):
        message = f"The encrypted content {token[:4]}...{token[-4:]} could not be verified."
        refusal = openai_refusal(message, code="invalid_encrypted_content")
        yield replace(refusal, is_fault=not (seal and seal.is_revoked))
    follower = following.get("role", following.get("type"))
    if follower not in ("assistant", "function_call", "reasoning"):
        message = (
            f"Item '{item_id}' of type 'reasoning' was provided without its required following "
            "item."
        )
        yield replace(openai_refusal(message, "input"), is_fault=True)
