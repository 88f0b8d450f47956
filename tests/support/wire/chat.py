"""OpenAI's Chat Completions, as strict as the strictest server that speaks it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from .refusals import Refusals, faults, openai_refusal, read_data_url
from .script import DONE, Reply, Stream, chunk, halves, words
from .signatures import Seals, unseal
from .vendors import GEMINI_STAND_IN, Vendor

PATH = "/v1/chat/completions"
Body = dict[str, Any]


def whole(reply: Reply, asked: Body, vendor: Vendor, seals: Seals) -> Body:
    body = _envelope(asked) | reply.as_body()
    message = body["choices"][0]["message"]
    if reply.tool_calls:
        message["tool_calls"] = _calls(reply, vendor, seals)
    if reply.reasoning and vendor.reasoning_in == "reasoning_details":
        message |= {"reasoning": reply.reasoning, "reasoning_details": _details(reply, seals)}
    elif reply.reasoning and vendor.reasoning_in.startswith("reasoning"):
        message[vendor.reasoning_in] = reply.reasoning
    return body


def streamed(reply: Reply, asked: Body, vendor: Vendor, seals: Seals) -> list[bytes]:
    stream, envelope = Stream(is_named=False), _envelope(asked)

    def send(**delta: Any) -> None:
        stream.add(envelope | chunk(**delta), ends_chunk=True)

    for delta in _reasoning_deltas(reply, vendor, seals):
        stream.add(envelope | chunk(**delta))
    for piece in reply.pieces:
        send(content=piece, **({} if stream.chunks else {"role": "assistant"}))
    is_gemini = vendor.reasoning_in == "thought_signature"
    for index, each in enumerate(_calls(reply, vendor, seals)):
        if is_gemini:
            send(tool_calls=[{"index": index} | each])
            continue
        first, rest = halves(each["function"]["arguments"])
        opening = each | {"function": each["function"] | {"arguments": first}}
        for part in (opening, {"function": {"arguments": rest}}):
            send(tool_calls=[{"index": index} | part])
    send(finish_reason="stop" if is_gemini and reply.ending == "tool_calls" else reply.ending)
    if reply.usage and asked.get("stream_options", {}).get("include_usage"):
        usage = {"choices": [], "usage": reply.as_body()["usage"]}
        stream.add(envelope | chunk() | usage, ends_chunk=True)
    return [*stream.chunks, DONE]


def _envelope(asked: Body) -> Body:
    return {"id": "chatcmpl-1", "created": 1, "model": asked["model"]}


def _calls(reply: Reply, vendor: Vendor, seals: Seals) -> list[Body]:
    made = [
        each | ({"id": vendor.call_id(each)} if vendor.call_id else {}) for each in reply.tool_calls
    ]
    if made and vendor.reasoning_in == "thought_signature":
        made[0]["extra_content"] = {"google": {"thought_signature": seals.issue(reply.reasoning)}}
    return made


def _details(reply: Reply, seals: Seals) -> list[Body]:
    signed = {"text": reply.reasoning, "signature": seals.issue(reply.reasoning)}
    source = {"format": "anthropic-claude-v1"}
    return [
        {"type": "reasoning.text", "index": 0} | source | signed,
        {"type": "reasoning.encrypted", "index": 1, "data": seals.issue("")} | source,
    ]


def _reasoning_deltas(reply: Reply, vendor: Vendor, seals: Seals) -> Iterator[Body]:
    if not reply.reasoning or not vendor.reasoning_in.startswith("reasoning"):
        return
    if vendor.reasoning_in != "reasoning_details":
        yield from ({vendor.reasoning_in: word} for word in words(reply.reasoning))
        return
    signed, encrypted = _details(reply, seals)
    head = {key: signed[key] for key in ("type", "index", "format")}
    for word in words(reply.reasoning):
        yield {"reasoning": word, "reasoning_details": [head | {"text": word}]}
    yield {"reasoning_details": [head | {"signature": signed["signature"]}]}
    # OpenRouter streams every block under index 0.
    yield {"reasoning_details": [encrypted | {"index": 0}]}


def error_body(reply: Reply) -> Body:
    return reply.body


def read(body: Body) -> Iterator[tuple[Any, ...]]:
    for message in body["messages"]:
        role, content = message["role"], message.get("content") or []
        tool_calls = message.get("tool_calls") or []
        yield from (("reasoning", text) for text in _reasoning_of(message) if text.strip())
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if part["type"] == "text":
                yield "result" if role == "tool" else role, part["text"]
            elif part["type"] == "image_url":
                yield "image", *read_data_url(part["image_url"]["url"])
            else:
                yield "file", *read_data_url(part["file"]["file_data"])
        for each in tool_calls:
            yield "call", each["function"]["name"], json.loads(each["function"]["arguments"])


def _reasoning_of(message: Body) -> Iterator[str]:
    if details := message.get("reasoning_details"):
        yield from (each.get("text", "") for each in details)
    else:
        yield message.get("reasoning_content") or message.get("reasoning") or ""
    for each in message.get("tool_calls") or []:
        token = each.get("extra_content", {}).get("google", {}).get("thought_signature")
        if token and token != GEMINI_STAND_IN:
            yield unseal(token)


def output_schema(body: Body) -> Body | None:
    return body.get("response_format", {}).get("json_schema", {}).get("schema")


def check(body: Body, headers: Mapping[str, str], seals: Seals) -> Refusals:
    return faults(openai_refusal(problem) for problem in find_problems(body))


def find_problems(body: Mapping[str, Any]) -> list[str]:
    """Why a strict server would refuse this request. Empty when it is valid."""
    problems = [f"{key} is missing" for key in ("model", "messages") if not body.get(key)]
    if "tools" in body and not body["tools"]:
        problems.append("tools is empty")
    if "stream_options" in body and not body.get("stream"):
        problems.append("stream_options needs stream")
    unanswered: list[str] = []
    for number, message in enumerate(body.get("messages") or []):
        role = message.get("role")
        if role == "tool":
            if (call_id := message.get("tool_call_id")) in unanswered:
                unanswered.remove(call_id)
            else:
                problems.append(f"message {number} is a result with no call")
        else:
            problems += [f"the call {call_id!r} has no result" for call_id in unanswered]
            unanswered = [each.get("id") for each in message.get("tool_calls") or []]
        problems += [f"message {number} {each}" for each in _problems_of(message, number)]
    return problems + [f"the call {call_id!r} has no result" for call_id in unanswered]


def _problems_of(message: Mapping[str, Any], number: int) -> list[str]:
    role, content = message.get("role"), message.get("content")
    tool_calls = message.get("tool_calls") or []
    ids = [each.get("id") for each in tool_calls]
    checks = {
        "has an unknown role": role not in ("system", "user", "assistant", "tool"),
        "is a system message that is not first": role == "system" and number > 0,
        "has no content": role != "assistant" and content is None,
        "is an empty assistant message": (
            role == "assistant" and not str(content or "").strip() and not tool_calls
        ),
        "has an empty list of calls": message.get("tool_calls") == [],
        "has a call with no id, or a repeated one": not all(ids) or len(set(ids)) < len(ids),
        "has a call with no name": not all(each["function"].get("name") for each in tool_calls),
        "has arguments that are not a JSON object": not all(
            _is_json_object(each["function"].get("arguments")) for each in tool_calls
        ),
    }
    return [problem for problem, is_found in checks.items() if is_found]


def _is_json_object(text: Any) -> bool:
    try:
        parsed = json.loads(text)
        json.dumps(parsed, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return isinstance(parsed, dict)
