import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.model_server import DONE, Reply, call, calls, chunk
from thena_django import ChatResponse, ContextOverflow, ProviderError, TokenUsage, ToolCall
from thena_django.providers.openai_chat.response import ChatReader

from .helpers import Sink, ask

STOP = chunk(finish_reason="stop")


def whole(**message):
    return Reply(body={"choices": [{"message": message}]})


def fragment(index=None, id=None, name=None, arguments=None, **extra):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}, **extra}


async def assembled(server, fragments):
    server.script(Reply(chunks=[*(chunk(tool_calls=[each]) for each in fragments), STOP]))
    return (await ask(server)).tool_calls


async def test_text_calls_and_usage_arrive(server, sink, stream):
    server.script(Reply("One moment.", [call("book", slot=4) | {"id": "a"}], usage=(7, 3)))

    response = await ask(server, sink=sink, stream=stream)

    assert response == ChatResponse(
        "One moment.",
        (ToolCall("book", {"slot": 4}, "a"),),
        TokenUsage(7, 3),
        "small",
        "tool_calls",
    )
    assert sink.pieces == (["One ", "moment."] if stream else ["One moment."])


async def test_the_model_is_reported_by_its_configured_name(server):
    server.script(Reply(body=Reply("Hi").as_body() | {"model": "small-2030-01-01"}))
    assert (await ask(server)).model == "small"


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (
            {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 6}},
            TokenUsage(9, 0, 6),
        ),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 30}, TokenUsage(9, 21)),
        ({"prompt_tokens": 9, "num_cached_tokens": 6}, TokenUsage(9, 0, 6)),
        ({"prompt_tokens": 9, "cached_tokens": 6}, TokenUsage(9, 0, 6)),
        (
            {"prompt_tokens": 9, "prompt_tokens_details": {"cache_write_tokens": 6}},
            TokenUsage(9, cache_write_tokens=6),
        ),
        ({"prompt_tokens": 9, "prompt_tokens_details": None}, TokenUsage(9)),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": "many", "completion_tokens": -1}, None),
        (None, None),
    ],
)
async def test_usage_is_read_from_a_chunk_with_no_choices(server, usage, expected):
    chunks = [{"choices": []}, chunk(content="Hi"), STOP, {"choices": [], "usage": usage}, DONE]
    server.script(Reply(chunks=chunks))
    response = await ask(server)
    assert (response.text, response.usage) == ("Hi", expected)


async def test_usage_is_read_from_groqs_own_field(server):
    counted = STOP | {"x_groq": {"usage": {"prompt_tokens": 9, "completion_tokens": 2}}}
    server.script(Reply(chunks=[chunk(content="Hi"), counted, DONE]))
    assert (await ask(server)).usage == TokenUsage(9, 2)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("<think>secret</think>\n\nHello", "Hello"),
        ("\n<think>secret <b></think> Hello", "Hello"),
        ("A <think>secret</think>B<think>secret</think>.", "A B."),
        ("<think>secret, cut short", ""),
        ("The <thinker> sat, 1 < 2", "The <thinker> sat, 1 < 2"),
        ("It ends with <thin", "It ends with <thin"),
        ("  indented", "  indented"),
        ("a\x00b \ud83d\ude00 \ud83d!\ud83d", "ab 😀 \ufffd!\ufffd"),
    ],
    ids=ascii,
)
async def test_only_clean_visible_text_reaches_the_sink(server, sink, stream, written, expected):
    server.script(Reply(list(written)))
    response = await ask(server, sink=sink, stream=stream)
    assert response.text == "".join(sink.pieces) == expected


async def test_reasoning_opened_by_the_chat_template_is_taken_back(server, sink, stream):
    server.script(Reply(["secret", "</th", "ink>\n", "Hello"]))
    response = await ask(server, sink=sink, stream=stream)
    assert response.text == sink.text == "Hello"


async def test_reasoning_fields_are_ignored(server, sink):
    thoughts = [chunk(reasoning_content="secret", content=None), chunk(reasoning="secret")]
    server.script(Reply(chunks=[*thoughts, chunk(content="Hi"), STOP]))
    assert (await ask(server, sink=sink)).text == "".join(sink.pieces) == "Hi"


@pytest.mark.parametrize(
    "message",
    [
        {"content": None, "refusal": "No."},
        {"content": [{"type": "text", "text": "N"}, {"type": "refusal", "refusal": "o."}]},
        {"content": [{"type": "thinking", "text": "secret"}, {"type": "text", "text": "No."}]},
    ],
)
async def test_refusals_and_lists_of_parts_are_answers(server, stream, message):
    server.script(Reply(chunks=[chunk(**message), STOP]) if stream else whole(**message))
    assert (await ask(server, stream=stream)).text == "No."


async def test_an_empty_answer_is_returned_not_retried(server, stream):
    server.script(Reply(""))
    assert (await ask(server, stream=stream)).text == ""


async def test_a_server_may_ignore_the_choice_of_streaming(server):
    server.script(whole(content="Whole"), Reply(chunks=[chunk(content="Streamed"), STOP]))
    assert (await ask(server, stream=True)).text == "Whole"
    assert (await ask(server, stream=False)).text == "Streamed"


async def test_a_stream_with_the_wrong_content_type_is_read(server):
    server.script(Reply("Hello there", headers={"Content-Type": "text/plain"}))
    assert (await ask(server)).text == "Hello there"


async def test_comments_and_chunks_of_odd_shapes_are_passed_over(server):
    odd = [b": ping\n\n", b"data: null\n\n", {"choices": [None]}, {"choices": [{"delta": 3}]}]
    server.script(Reply(chunks=[*odd, chunk(content="Hi", tool_calls=[None, {}]), STOP]))
    response = await ask(server)
    assert (response.text, response.tool_calls) == ("Hi", ())


A, B = '{"n": 1}', '{"n": 2}'
TWO_CALLS = {
    "both at index 0": [(0, "a", "f", A), (0, "b", "f", B[:3]), (0, None, None, B[3:])],
    "no index": [(None, "a", "f", A[:3]), (None, None, None, A[3:]), (None, "b", "f", B)],
    "no index or id": [(None, None, "f", A), (None, None, "f", B)],
    "one id for both": [(0, "a", "f", ""), (1, "a", "f", B), (0, "a", None, A)],
    "one id and one index": [(0, "a", "f", A), (0, "a", "f", B)],
    "interleaved": [(1, "a", "f", ""), (5, "b", "f", ""), (1, "", "", A), (5, "", "", B)],
    "interleaved by id": [(0, "a", "f", ""), (0, "b", "f", ""), (0, "a", "", A), (0, "b", "", B)],
    "name repeated": [(0, "a", "f", A[:3]), (0, "a", "f", A[3:]), (0, "a", "f"), (1, "b", "f", B)],
    "new id each time": [(0, "a", "f", A[:3]), (0, "x", None, A[3:]), (1, "b", "f", B)],
    "new index each time": [(0, "a", "f", A[:3]), (1, None, None, A[3:]), (2, "b", "f", B)],
    "id before name": [(0, "a"), (0, None, "f", A), (0, "b"), (0, None, "f", B)],
    "arguments as objects": [(0, "a", "f", {"n": 1}), (1, "b", "f", {"n": 2})],
}


@pytest.mark.parametrize("numbering", TWO_CALLS)
async def test_oddly_numbered_calls_stay_apart(server, numbering):
    found = await assembled(server, [fragment(*each) for each in TWO_CALLS[numbering]])
    assert [(each.name, each.arguments) for each in found] == [("f", {"n": 1}), ("f", {"n": 2})]


async def test_a_name_may_come_in_pieces(server):
    found = await assembled(server, [fragment(0, "a", "list_"), fragment(0, None, "slots", "{}")])
    assert found == (ToolCall("list_slots", {}, "a"),)


async def test_a_later_null_does_not_erase_a_signature(server):
    fragments = [fragment(0, "a", "f", signature="c2ln"), fragment(0, arguments=A, signature=None)]
    [found] = await assembled(server, fragments)
    assert found.extra == {"signature": "c2ln"}


async def test_identical_calls_in_a_whole_body_stay_apart(server):
    server.script(whole(tool_calls=[{"function": {"name": "roll"}}] * 2))
    assert (await ask(server)).tool_calls == (ToolCall("roll"), ToolCall("roll"))


async def test_empty_arguments_are_no_arguments_unless_the_answer_was_cut_there(server, stream):
    server.script(calls(call("f", "")), calls(call("f", ""), call("g", ""), finish_reason="length"))

    [finished] = (await ask(server, stream=stream)).tool_calls
    earlier, cut = (await ask(server, stream=stream)).tool_calls

    assert (finished.arguments, finished.malformed_arguments) == ({}, None)
    assert (earlier.malformed_arguments, cut.malformed_arguments) == (None, "")


@pytest.mark.parametrize(
    "written",
    ['{"slot": 4', "[4]", "null", '{"n": NaN}', '{"n": 1e999}', '{"n":' * 5000],
    ids=lambda written: written[:12],
)
async def test_arguments_that_are_no_json_object_are_marked(server, stream, written):
    server.script(calls(call("book", written)))
    [found] = (await ask(server, stream=stream)).tool_calls
    assert (found.arguments, found.malformed_arguments) == ({}, written)


async def test_arguments_are_cleaned(server):
    pieces = ['{"a": "\\u0000\\ud83d", "b": "\ud83d', '\ude00\n"}']
    [found] = await assembled(server, [fragment(0, "a", "f", each) for each in pieces])
    assert found.arguments == {"a": "\ufffd", "b": "😀\n"}


TEXTS = st.lists(
    st.sampled_from(
        ["<think>", "</think>", "<thinker>", "<", "</", "a", " ", "\n", "\x00", "\ud83d", "\ude00"]
    ),
    max_size=12,
).map("".join)
ARGUMENTS = st.dictionaries(st.text("ab", max_size=2), st.text('{}"\\é ', max_size=4), max_size=2)


def read(text, arguments, split, same_index):
    sink = Sink()
    reader = ChatReader(sink)
    for piece in split(text):
        reader.read_event(chunk(content=piece))
    for number, each in enumerate(arguments):
        index, (first, *rest) = 0 if same_index else number, split(json.dumps(each))
        reader.read_event(chunk(tool_calls=[fragment(index, f"id{number}", "f", first)]))
        for piece in rest:
            reader.read_event(chunk(tool_calls=[fragment(index, arguments=piece)]))
    reader.read_event(STOP)
    return reader.finish("small", ""), sink.text


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(TEXTS, st.lists(ARGUMENTS, max_size=3), st.booleans(), st.data())
def test_the_answer_does_not_depend_on_where_chunks_are_split(text, arguments, same_index, data):
    def anywhere(whole):
        cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=10)))
        return [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]

    expected, _ = read(text, arguments, lambda whole: [whole], same_index)

    assert [each.arguments for each in expected.tool_calls] == arguments
    assert read(text, arguments, anywhere, same_index) == (expected, expected.text)
    assert read(text, arguments, lambda whole: ["", *whole], same_index)[0] == expected


async def test_recorded_traffic_is_understood(server):
    """Replays `NAME.sse`, `NAME.json` and `NAME.STATUS.json`. The name says what to expect."""
    if not (folder := os.environ.get("THENA_WIRE_SAMPLES")):
        pytest.skip("THENA_WIRE_SAMPLES does not name a folder of recorded responses.")
    paths = [path for path in Path(folder).iterdir() if path.suffix in (".sse", ".json")]
    assert paths
    for path in paths:
        recorded, status = path.read_bytes(), int(Path(path.stem).suffix[1:] or 200)
        is_stream = path.suffix == ".sse"
        server.script(
            Reply(chunks=[recorded]) if is_stream else Reply(body=recorded, status=status)
        )
        if status != 200:
            with pytest.raises(ProviderError, match=f"HTTP {status}") as raised:
                await ask(server, max_retries=0)
            assert isinstance(raised.value, ContextOverflow) == ("overflow" in path.name)
            continue
        response = await ask(server, max_retries=0)
        assert response.usage.output_tokens, path
        if path.name.startswith("tool-call"):
            [found] = response.tool_calls
            assert all([found.id, found.name, found.arguments, not found.extra]), path
        else:
            assert response.text, path
