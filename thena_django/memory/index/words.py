"""Text as keyword search sees it: words without case or accents, and their rough stems."""

import re
import unicodedata

STEM_LENGTH = 6
_MARKS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200d]")
# Chinese, Japanese and Thai have no spaces. Indic vowel signs are not `\w`, but are in words.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
_WORD = re.compile(r"[\w\u0900-\u0963\u0966-\u0e7f]+")
_PLURALS = (("coes", "cao"), ("oes", "ao"), ("ais", "al"), ("eis", "el"), ("ies", "y"))
_ENDING = re.compile(r"(?<=\w{3})(?:amentos?|ings?|ed|[aei]r|[aeiy]s|os|[aeoy]|(?<!s)s)$")
_COMMON = """
    a about an and any are as at be by can could did do does for from had has have how i if in is
    it me my of on or our s should so t that the their there they this to was we were what when
    where which who will with would you your
    ao aos com como da das de dos e ela ele em essa esse esta este eu foi ha isso meu minha na nas
    no nos o onde os ou para pela pelo por posso pra quais qual quando que se sao ser seu sua tem
    um uma voce voces
"""
STOP_WORDS = frozenset(_COMMON.split())


def words_of(text: str) -> list[str]:
    if text.isascii():
        return _WORD.findall(text.lower().replace("_", " "))
    plain = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _WORD.findall(_UNSPACED.sub(_as_pairs, plain).replace("_", " "))


def _as_pairs(found: re.Match[str]) -> str:
    run = found[0]
    return f" {' '.join([*run, *(run[at : at + 2] for at in range(len(run) - 1))])} "


def telling_words(query: str) -> list[str]:
    """The query's distinct words, without those like "the", unless it has no others."""
    words = list(dict.fromkeys(words_of(query)))
    return [word for word in words if word not in STOP_WORDS] or words


def stem_of(word: str) -> str:
    """What a word shares with its other forms. Codes and numbers match only as they are."""
    if not word.isalpha():
        return word
    for plural, singular in _PLURALS:
        if word.endswith(plural) and len(word) > len(plural) + 1:
            word = word.removesuffix(plural) + singular
            break
    return _ENDING.sub("", word)[:STEM_LENGTH]
