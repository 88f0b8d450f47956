import pytest

from thena_django.admin.generic.diff import compare

LINES = [f"Rule {number}." for number in range(30)]


def side(passages, left_out):
    kept = (each for each in passages if each.kind != left_out)
    return "\n".join("".join(text for text, _ in each.pieces) for each in kept)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "One"),
        ("a\n\nb", "a\nb"),
        ("Olá, bom dia.\nFim", "Olá,  boa noite! 😀\nFim\nMais"),
        ("\n".join(LINES), "\n".join([*LINES[:9], "New", *LINES[9:25], *LINES[26:]])),
        ("a " * 25_000, "a b " * 12_500),
        ("a\nb\n" * 12_000, "b\na\na\n" * 8_000),
    ],
    ids=["from nothing", "a blank line", "words", "lines", "a long line", "many lines"],
)
def test_a_diff_holds_both_texts_whole(old, new):
    passages = compare(old, new)
    assert (side(passages, "added"), side(passages, "removed")) == (old, new)


def test_what_is_far_from_a_change_is_folded():
    passages = compare("\n".join(LINES), "\n".join([*LINES[:10], "Rule ten.", *LINES[11:]]))
    kinds = [(each.kind, each.lines) for each in passages]
    near = [("same", 0), ("removed", 0), ("added", 0), ("same", 0)]
    assert kinds == [("folded", 7), *near, ("folded", 16)]
