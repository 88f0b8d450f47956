"""Tool calls that a model writes as text, in each family's form."""

from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.helpers import go, results
from tests.support.model_server import Reply
from thena_django import Agent, tool
from thena_django.engine.llm.text_calls.gate import CallGate
from thena_django.engine.llm.text_calls.reader import rescue_calls

JSON = '{"q": "007", "limit": 2}'
CALL = f'{{"name": "lookup", "arguments": {JSON}}}'
QWEN = "<function=lookup><parameter=q>007</parameter><parameter=limit>2</parameter></function>"
INVOKE = (
    '<invoke name="lookup">\n<parameter name="q">007</parameter>\n'
    '<parameter name="limit">2</parameter>\n</invoke>'
)
M3 = '<tool_call><invoke name="lookup"><q>007</q><limit>2</limit></invoke></tool_call>'


def deepseek(text):
    return text.replace("!", "\uff5c").replace("~", "\u2581")


MARKED = {
    "hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "hermes, fenced inside": f"<tool_call>```json\n{CALL}\n```</tool_call>",
    "qwen": f"<tool_call>{QWEN}</tool_call>",
    "qwen, on lines": f"<tool_call>{QWEN}</tool_call>".replace(">", ">\n").replace("7<", "7\n<"),
    "qwen, unwrapped": QWEN,
    "seed": f"<seed:tool_call>{QWEN}</seed:tool_call>",
    "llama function": f"<function=lookup>{JSON}</function>",
    "llama tag": f"<|python_tag|>{CALL}<|eom_id|>",
    "llama python": '<|python_start|>[lookup(q="007", limit=2)]<|python_end|>',
    "mistral list": f"[TOOL_CALLS] [{CALL}]",
    "mistral": f"[TOOL_CALLS]lookup[CALL_ID]abc123[ARGS]{JSON}",
    "deepseek 3": deepseek(
        "<!tool~calls~begin!><!tool~call~begin!>function<!tool~sep!>lookup\n"
        f"```json\n{JSON}\n```<!tool~call~end!><!tool~calls~end!>"
    ),
    "deepseek 3.1": deepseek(
        f"<!tool~calls~begin!><!tool~call~begin!>lookup<!tool~sep!>{JSON}<!tool~call~end!>"
    ),
    "deepseek 3.2": deepseek(
        '<!DSML!function_calls>\n<!DSML!invoke name="lookup">\n'
        '<!DSML!parameter name="q" string="true">007</!DSML!parameter>\n'
        '<!DSML!parameter name="limit" string="false">2</!DSML!parameter>\n'
        "</!DSML!invoke>\n</!DSML!function_calls>"
    ),
    "glm": "<tool_call>lookup\n<arg_key>q</arg_key>\n<arg_value>007</arg_value>\n"
    "<arg_key>limit</arg_key><arg_value>2</arg_value>\n</tool_call>",
    "kimi 2": "<|tool_calls_section_begin|><|tool_call_begin|>functions.lookup:0"
    f"<|tool_call_argument_begin|>{JSON}<|tool_call_end|><|tool_calls_section_end|>",
    "kimi 3": '<|open|>tools<|sep|><|open|>call tool="lookup" index="1"<|sep|>'
    '<|open|>argument key="q" type="string"<|sep|>007<|close|>argument<|sep|>'
    '<|open|>argument key="limit" type="number"<|sep|>2<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|>",
    "minimax 2": f"<minimax:tool_call>\n{INVOKE}\n</minimax:tool_call>",
    "minimax 3": M3.replace("<", "]<]minimax[>[<"),
    "invoke": f"<function_calls>{INVOKE}</function_calls>",
    "gpt-oss": "<|start|>assistant<|channel|>commentary to=functions.lookup "
    f"<|constrain|>json<|message|>{JSON}<|call|>",
    "gpt-oss, recipient first": "<|start|>assistant to=functions.lookup"
    f"<|channel|>commentary json<|message|>{JSON}",
    "gemma": '<|tool_call>call:lookup{q:<|"|>007<|"|>,limit:2}<tool_call|>',
    "function gemma": "<start_function_call>call:lookup{limit:2,q:<escape>007<escape>}"
    "<end_function_call>",
    "granite": f"<|tool_call|>[{CALL}]",
    "nemotron": f"<TOOLCALL>[{CALL}]</TOOLCALL>",
}
WHOLE = {
    "python": '[lookup(q="007", limit=2)]',
    "fenced markup": f"```xml\n<tool_call>{QWEN}</tool_call>\n```",
    "after analysis": f"<|channel|>analysis<|message|>Hm.<|end|>{MARKED['gpt-oss']}",
    "bare channels": f"analysisHm.assistantcommentary to=functions.lookupjson{JSON}",
}
each_form = pytest.mark.parametrize("written", MARKED.values(), ids=list(MARKED))


@tool
def lookup(q: str, limit: int = 1) -> str:
    return repr((q, limit))


class Desk(Agent):
    tools = [lookup]


TOOLS = {"lookup": lookup}


def streamed(pieces):
    gate = CallGate()
    return "".join(map(gate.let_through, pieces))


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("written", "preamble"),
    [*((f"Wait.{each}", "Wait.") for each in MARKED.values()), *((w, "") for w in WHOLE.values())],
    ids=[*MARKED, *WHOLE],
)
def test_the_call_runs_and_its_markup_is_never_shown(model_server, written, preamble):
    events = []
    model_server.script(Reply(list(written)), "Done.")
    assert go(Desk, on_event=events.append).reply == "Done."
    assert model_server.requests[1].messages[-1]["content"] == "('007', 2)"
    assert "".join(each.text for each in events if each.type == "text.delta") == f"{preamble}Done."


@each_form
def test_several_calls_are_all_found_and_what_follows_is_dropped(written):
    text, calls = rescue_calls(f"Wait. {written}\n{written}\nYou are booked!", TOOLS)
    assert (text, [each.arguments for each in calls]) == ("Wait.", [{"q": "007", "limit": 2}] * 2)


@each_form
def test_a_call_that_was_cut_never_runs_with_part_of_its_arguments(written):
    for cut in range(30, len(written)):
        text, (call,) = rescue_calls(written[:cut], TOOLS)
        assert text == streamed(written[:cut]) == ""
        assert call.malformed_arguments or call.arguments == {"q": "007", "limit": 2}


@each_form
def test_an_example_in_code_stays_an_answer(written):
    answer = f"For example:\n````\n{written}\n````\nSee?"
    assert rescue_calls(answer, TOOLS) == (answer, [])
    assert streamed(answer) == answer


@pytest.mark.parametrize(
    "answer",
    [
        f"Write `<tool_call>{QWEN}</tool_call>`",
        f"You could write <tool_call>{CALL}</tool_call> to search.",
        f"You could write <tool_call>{QWEN}</tool_call>, for one.",
        "The <tool_call> tag holds a <function=lookup> tag, or [TOOL_CALLS].",
        'Call [lookup(q="a")] to search.',
        '[other(q="a")]',
        f"```json\n{CALL}\n```\nThat is how.",
    ],
)
def test_an_example_in_prose_stays_an_answer(model, answer):
    model.script(answer)
    result = go(Desk)
    assert (result.reply, result.usage.tool_calls) == (answer, 0)


@pytest.mark.parametrize(
    ("written", "told"),
    [
        (f"<tool_call>{QWEN}</tool_call>".replace("lookup", "look"), "no tool named 'look'"),
        ("<tool_call>?</tool_call>", "no tool named"),
        (QWEN.replace("</parameter>", "", 1), "was not run"),
        (CALL[:-5], "was not run"),
        (f"```json\n{CALL[:-5]}", "was not run"),
        (f"{CALL}\nYou are booked!", "was not run"),
        ('[lookup("007")]', "was not run"),
        ("[lookup(q=open('x'))]", "was not run"),
        (f"Like so:\n```\n{QWEN}", "was not run"),
    ],
)
def test_an_unknown_or_malformed_call_goes_back_to_the_model(model, written, told):
    events = []
    model.script(written, "Sorry.")
    result = go(Desk, on_event=events.append)
    assert (result.reply, result.usage.tool_calls) == ("Sorry.", 0)
    assert told in results(model.requests[1])[0]
    assert not any("look" in each.text for each in events)


def test_a_stray_backtick_does_not_make_a_call_an_example():
    text, (call,) = rescue_calls(f"I`ll look. {QWEN}", TOOLS)
    assert (text, call.name) == ("I`ll look.", "lookup")
    assert streamed(f"I`ll look. {QWEN}") == "I`ll look. "


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        (str, "123", "123"),
        (str, "null", "null"),
        (str, '  ["a"] <b>', '  ["a"] <b>'),
        (str | None, "null", None),
        (bool, "True", True),
        (float, "\n1.5\n", 1.5),
        (Literal[1, 2], "2", 2),
        (Literal["1", "2"], "2", "2"),
        (list[int], "[1, 2]", [1, 2]),
        (dict[str, int] | None, '{"a": 1}', {"a": 1}),
    ],
)
def test_a_parameters_text_gets_the_tools_type(model, annotation, text, value):
    seen = []

    def take(given: annotation) -> None: ...

    class Typed(Agent):
        tools = [tool(take)]

        def before_tool(self, ctx, call):
            seen.append(call.arguments["given"])

    model.script(f"<function=take><parameter=given>{text}</parameter></function>", "Done.")
    go(Typed)
    assert repr(seen) == repr([value])


@pytest.mark.parametrize(
    "start",
    [
        "[Your order](https://shop.example/1) is",
        "[Order](https",
        "[1] See",
        "```python\nprint(",
        '```json\n{"id": 7, "total": 1',
        f"```json\n{CALL}\n```\nThat",
        "{curly} braces",
    ],
)
def test_an_answer_streams_once_it_cannot_be_a_call(start):
    assert streamed(start) == streamed([start]) == start


PARTS = [CALL, QWEN, "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|tool_call>call:lookup"]
PARTS += ["lookup", "```", "a ", "\n", *'`{}[]():,."']


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PARTS), max_size=10).map("".join))
def test_nothing_that_is_taken_for_a_call_was_streamed(text):
    kept, calls = rescue_calls(text, TOOLS)
    shown = streamed(text)
    assert shown == streamed([text])
    assert text.startswith(shown)
    if calls:
        assert shown.count("lookup") <= kept.count("lookup") or "```" in shown
