import pytest

from thena_django import InvalidInput, phone_spellings


@pytest.mark.parametrize(
    "spellings",
    [
        ("+5541987650001", "+554187650001"),
        ("+525512340001", "+5215512340001"),
        ("+5491112340001", "+541112340001"),
        ("+554133650001",),  # A landline, which is not the mobile below.
        ("+5541933650001",),
        ("+14155550123",),
    ],
)
def test_each_spelling_of_a_line_gives_them_all(spellings):
    assert {phone_spellings(each) for each in spellings} == {spellings}


def test_punctuation_is_ignored_and_a_hidden_number_matches_nobody():
    assert phone_spellings(" +1 (415) 555-0123") == ("+14155550123",)
    assert phone_spellings("") == ()


@pytest.mark.parametrize("given", ["11987650001", "+", "+0123456789", "+55 abc", None, 5511])
def test_what_is_no_full_number_is_refused(given):
    with pytest.raises(InvalidInput, match="country code"):
        phone_spellings(given)
