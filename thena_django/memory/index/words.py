"""Split text into words without case or accents, and stem them, for keyword search."""

import re
import unicodedata

from Stemmer import Stemmer  # type: ignore[import-not-found]

#: Cutting stems here joins what Snowball keeps apart, such as "cardiology" and "cardiologia".
STEM_LENGTH = 6
_MARKS = re.compile("[\u0300-\u036f\u0640\u064b-\u065f\u0670\u00ad\u200b-\u200d]")
# Chinese, Japanese and Thai have no spaces, and Korean has none before a particle.
# Indic vowel signs are not `\w`, but are in words.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]+")
_WORD = re.compile(r"[\w\u0900-\u0963\u0966-\u0e7f]+")
#: A product's code, such as KTX-4471, which people also type without its punctuation.
_CODE = re.compile(r"(?<![^\W_])[a-z0-9]{1,20}(?:[-./_\u2010-\u2013][a-z0-9]{1,20}){1,5}")
_ARABIC = re.compile("[\u0600-\u06ff]")
#: Snowball's Portuguese does not join "cartões" to "cartão", or "pagamento" to "pagar".
_BASE_ENDINGS = {"oes": "ao", "ais": "al", "eis": "el", "amento": "ar", "amentos": "ar"}
#: "Shoes" is no such plural.
_MISSED_ENDING = re.compile(f"(?<=..)(?<!sh)(?:{'|'.join(_BASE_ENDINGS)})$")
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
        plain = text.lower()
    else:
        plain = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
        # Composed again, since Korean syllables fall apart into letters.
        plain = _UNSPACED.sub(_as_pairs, unicodedata.normalize("NFC", plain))
    return _WORD.findall(plain.replace("_", " ")) + _joined_codes(plain)


def _joined_codes(text: str) -> list[str]:
    # Splitting is far quicker than a search at every letter, and few words have punctuation.
    codes = (code for word in text.split() if not word.isalnum() for code in _CODE.findall(word))
    joined = ("".join(filter(str.isalnum, code)) for code in codes)
    return [each for each in joined if not each.isalpha() and not each.isdigit()]


def _as_pairs(found: re.Match[str]) -> str:
    run = found[0]
    return f" {' '.join([*run, *(run[at : at + 2] for at in range(len(run) - 1))])} "


def query_words(query: str) -> list[str]:
    """Return the query's distinct words, without stop words unless it has no others."""
    words = list(dict.fromkeys(words_of(query)))
    return [word for word in words if word not in STOP_WORDS] or words


def stem_of(word: str) -> str:
    """Return what a word shares with its other forms. Codes and numbers stay as they are.

    Entries have no language, so the shorter of the English and the Portuguese stem is taken.
    """
    if not word.isalpha():
        return word
    # A stemmer is not thread-safe, and one without a cache takes under a microsecond to build.
    if _ARABIC.match(word):
        return str(Stemmer("arabic", 0).stemWord(word))
    word = _MISSED_ENDING.sub(lambda found: _BASE_ENDINGS[found[0]], word)
    stems: list[str] = [Stemmer(each, 0).stemWord(word) for each in ("english", "portuguese")]
    return min(stems, key=len)[:STEM_LENGTH]
