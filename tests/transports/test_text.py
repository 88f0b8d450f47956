"""Formatting and splitting."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thena_django.outbox.enqueue import split
from thena_django.transports.whatsapp_markup import to_whatsapp


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("**bold**, *italic*, __bold__, ~~gone~~", "*bold*, _italic_, *bold*, ~gone~"),
        (
            "***both*** and **bold with *italic* inside**",
            "*_both_* and *bold with _italic_ inside*",
        ),
        ("## **Hours**\n* Monday\n  + 9:00\n\n---\n\nBye", "*Hours*\n- Monday\n  - 9:00\n\nBye"),
        (
            "[the map](https://x.test/a_(b)) or <https://x.test>",
            "the map (https://x.test/a_(b)) or https://x.test",
        ),
        ("[https://x.test](https://x.test) [a@x.test](mailto:a@x.test)", "https://x.test a@x.test"),
        ("**ends *so***", "*ends _so_*"),
        ("**https://x.test/__a__**", "https://x.test/__a__"),
        ("**[Book](https://x.test/a)**", "*Book* (https://x.test/a)"),
        ("**See https://x.test/a today**.", "*See* https://x.test/a *today*."),
        (
            "[**https://x.test**](https://x.test) *<https://y.test>*",
            "https://x.test https://y.test",
        ),
        ("# See [**the** map](https://x.test)", "*See the map* (https://x.test)"),
        ("**a **b** c** *d *e* f* __**g**__", "*a b c* _d e f_ *g*"),
        ("**a *b __c__ d* e** ~~f ~~g~~ h~~", "*a _b c d_ e* ~f g h~"),
        ("**`https://x.test`**", "*`https://x.test`*"),
        ("| Day | Hour |\n|---|:-:|\n| Mon | **9** |", "Day | Hour\nMon | *9*"),
        ("```python\n# a **b**\n```", "```\n# a **b**\n```"),
        ("às**14h**, **Total**50, was~~$100~~", "às*14h*, *Total*50, was~$100~"),
        ("***Atenção:***texto", "*_Atenção:_*texto"),
        ("[Maps](https://x.test/a (c))", "Maps (https://x.test/a) (c)"),
        ("1\\. no list", "1. no list"),
        ("**Note:**text, 这是**粗体**字", "*Note:*text, 这是*粗体*字"),
        ("*a **b** c* ![map](https://x.test/é)", "_a *b* c_ map (https://x.test/é)"),
        ("````md\n```\n**a**\n````\n**b**", "```\n```\n**a**\n```\n*b*"),
    ],
)
def test_markdown_becomes_whatsapps_formatting(markdown, expected):
    assert to_whatsapp(markdown) == expected


@pytest.mark.parametrize(
    "text",
    [
        *["2 * 3 * 4 = 2*3*4", "first_name_here", "`**code**`", "#1 choice", "> quote\n1. one"],
        *["R$ 5*", "2**3**4", "(1+2)*(3+4)*(5)", "CPF ***.456.789-**", "handlers[0](event)"],
        *["<b>a</b> &amp; <a@x.test> <std::vector>", "` a ` [a]()", "[a]: https://x.test", "|x|"],
        *[r"C:\_new\.git \\server\_a \d+\.\d+", "a\\\nb  \nc", "```Two\nlines```", "~~~ hi"],
        *["  3. a\n7) b\n\n\n    # c\n\td", "#", "- |", "x**2 + y**2", "**21*5511999#**"],
    ],
)
def test_other_text_is_left_alone(text):
    assert to_whatsapp(text) == text


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (
            "One two three.\n\nFour five.\nSix seven eight.",
            ["One two three.", "Four five.\nSix seven eight."],
        ),
        (
            "One two three. Four five six seven eight",
            ["One two three.", "Four five six seven eight"],
        ),
        ("```\n" + "line of code\n" * 2 + "```", ["```\nline of code\n```"] * 2),
        ("x" * 20 + "👩‍👩‍👧" * 2, ["x" * 20, "👩‍👩‍👧" * 2]),
    ],
)
def test_a_text_is_cut_at_its_best_break(text, parts):
    assert split(text, 30) == parts


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*"ab .\n*_#|[]()~`😀\u200d", "```", "\n\n"])).map("".join),
    st.integers(20, 60),
)
def test_no_part_is_too_long_and_no_letter_is_lost(text, limit):
    def letters(words):
        return [each for each in words if each in "ab😀"]

    parts = split(text * 5, limit)
    assert all(0 < len(part.encode("utf-16-le")) // 2 <= limit for part in parts)
    assert letters("".join(parts)) == letters(text * 5)
    assert to_whatsapp(text).count("😀") >= min(text.count("😀"), 1)
