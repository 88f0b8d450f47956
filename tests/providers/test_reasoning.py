"""Reasoning that a server leaves in the text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thena_django.providers.reasoning import VisibleText

from .helpers import Sink

THOUGHT, ANSWER = "No discount.", "It costs 100."
ANALYSIS = f"<|channel|>analysis<|message|>{THOUGHT}<|end|>"
FINAL = f"<|start|>assistant<|channel|>final<|message|>{ANSWER}"
TAGS = [
    *((f"<{name}>", f"</{name}>") for name in ("think", "thinking", "thought", "reasoning")),
    ("<seed:think>", "</seed:think>"),
    ("<mm:think>", "</mm:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
]


def read(pieces):
    """The answer, the thoughts, and everything that a viewer ever saw."""
    sink = Sink()
    visible = VisibleText(sink)
    for piece in pieces:
        visible.add(piece)
    answer = visible.finish()
    assert sink.text == answer
    return answer, visible.thoughts, "".join(sink.pieces)


def read_however_cut(text):
    whole = read([text])
    assert read(text) == whole
    assert {read([text[:cut], text[cut:]]) for cut in range(len(text))} == {whole}
    return whole


@pytest.mark.parametrize(
    "written",
    [
        *(f"{opening}{THOUGHT}{closing}{ANSWER}" for opening, closing in TAGS),
        *(f"\n{opening}\n{THOUGHT}\n{closing}\n\n{ANSWER}" for opening, closing in TAGS),
        f"{ANALYSIS}{FINAL}<|return|>",
        f"<|start|>assistant{ANALYSIS}{FINAL}",
        f"{ANALYSIS.removesuffix('<|end|>')}{FINAL}",
        f"analysis{THOUGHT}assistantfinal{ANSWER}",
        f"<|START_THINKING|>{THOUGHT}<|END_THINKING|><|START_RESPONSE|>{ANSWER}<|END_RESPONSE|>",
        f"It costs <think> {THOUGHT} </think>100.",
        f"{ANSWER}<think>{THOUGHT}",
        f"<think>{THOUGHT}</think>{ANSWER}</think>",
    ],
    ids=ascii,
)
def test_only_the_answer_is_ever_shown(written):
    assert read_however_cut(written) == (ANSWER, THOUGHT, ANSWER)


@pytest.mark.parametrize("closing", [closing for _, closing in TAGS], ids=ascii)
@pytest.mark.parametrize("thought", [THOUGHT, "A stray ` mark.", "An open\n```\nfence."])
def test_a_block_that_the_template_opened_is_taken_back(thought, closing):
    assert read_however_cut(f"{thought}{closing}\n{ANSWER}")[:2] == (ANSWER, thought)


@pytest.mark.parametrize(
    "written",
    [
        "Wrap your notes in a `<think>` tag.",
        "Wrap your notes in a <think> tag.",
        'Wrap your notes in "<think>".',
        "Close it with </think> when you are done.",
        "Close it with `</think>`.",
        "Put them between <think> and </think> tags.",
        "Start with <think> and end your notes with </think>.",
        "Use <think>...</think> for notes, or [THINK] on Magistral.",
        "Write `<think>notes</think>` or ``<think>`a`</think>``.",
        "Like this:\n```xml\n<think>\nnotes\n</think>\n```\nSee?",
        "It starts with <|channel|>, as a rule.",
        "analysis of your blood is ready",
        "[Your order](https://shop.example/1) costs < 5",
    ],
)
def test_a_mention_stays_whole(written):
    assert read_however_cut(written) == (written, "", written)


def test_a_closing_tag_between_spaces_is_no_mention_if_a_new_sentence_follows():
    assert read_however_cut(f"no discount then </think> {ANSWER}")[0] == ANSWER


@pytest.mark.parametrize(
    ("thought", "answer"),
    [
        ("No discount. ", "**It costs 100.**"),
        ("No discount for him ", " 100 reais."),
        ('<think>I will say "Open at 9"', '"Open at 9" is on the door.'),
        ("<think>Use `ls`", "```\nls\n```"),
    ],
)
def test_an_answer_may_begin_with_any_character(thought, answer):
    assert read_however_cut(f"{thought}</think>{answer}")[0] == answer.strip()


def test_reasoning_may_quote_its_own_closing_tag():
    thought = "They ask about `</think>`. No discount."
    assert read_however_cut(f"<think>{thought}</think>{ANSWER}") == (ANSWER, thought, ANSWER)


def test_a_mention_does_not_hide_a_later_block():
    written = f"Use a <thought> tag. <think>{THOUGHT}</think>Bye.<think>Done.</think>"
    assert read_however_cut(written)[:2] == ("Use a <thought> tag. Bye.", f"{THOUGHT}\n\nDone.")


def test_plain_text_is_passed_on_as_it_comes():
    sink, pieces = Sink(), ["It ", "is a", " `code`", " [link]", "(x)."]
    visible = VisibleText(sink)
    for count, piece in enumerate(pieces, 1):
        visible.add(piece)
        assert sink.text == "".join(pieces[:count])


PARTS = [
    *("<think>", "</think>", "[THINK]", "[/THINK]", "<|channel|>", "<|message|>", "<|end|>"),
    *("analysis", "final", "to=", "assistantfinal", "`", "```", "a ", "B", " ", "\n", *'."{<'),
]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PARTS), max_size=14).map("".join))
def test_nothing_depends_on_where_the_stream_is_cut(text):
    assert read(text) == read([text])
