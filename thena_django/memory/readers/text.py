"""Decode a file's bytes into clean text."""

import codecs
import re
import unicodedata

from charset_normalizer import from_bytes

from .passages import Unreadable

#: Of the encodings that the library finds plausible, the lowest rank is taken. Its own first
#: choice for a short text in capitals, such as "AÇÃO É ÓTIMA" in UTF-8, is UTF-16.
_RANKS = {"utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1, "utf_16_le": 2, "utf_16_be": 2}
#: The library's default, 0.2, refuses price lists in capitals. UTF-16 read bytewise scores 4.
_MAX_CHAOS = 2.0
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel or Word file, or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an old Excel or Word file",
    b"%PDF-": "a PDF",
    b"{\\rtf": "an RTF document",
    b"\x1f\x8b": "compressed",
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_DATA = r"data:[\w.+-]+/[\w.+-]+(?:;[\w=.+-]+)*"
#: A picture in Markdown, of which its description stays; the definition of one; and any other.
_EMBEDDED_FILE = re.compile(
    rf"!\[([^\]\n]{{0,500}})\]\(\s*<?{_DATA},[^)]*\)"
    rf"|^ {{0,3}}\[[^\]\n]+\]: *<?{_DATA},.*"
    rf"|{_DATA};base64,(?:[A-Za-z0-9+/]{{60,}}\n(?=[A-Za-z0-9+/]{{60}}))*[A-Za-z0-9+/=]*",
    re.MULTILINE,
)
_WAY_OUT = "Save it as UTF-8, or name its encoding with --encoding."


def without_embedded_files(text: str) -> str:
    """Leave out `data:` addresses, which would fill many entries with base64."""
    return _EMBEDDED_FILE.sub(lambda found: found[1] or "", text) if "data:" in text else text


def decode(content: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Return the text and its encoding's name. A byte-order mark overrides `encoding`."""
    for signature, kind in _NOT_TEXT.items():
        if content.startswith(signature):
            raise Unreadable(f"It is {kind}. Give it the suffix of its kind, or save it as text.")
    # Nearly any bytes decode as unmarked UTF-16, and the library then stops looking. Real text
    # in it has spaces, digits or commas, and so zero bytes.
    names = [name for name, rank in _RANKS.items() if rank < 2 or 0 in content]
    matches = from_bytes(
        content, cp_isolation=names, threshold=_MAX_CHAOS, preemptive_behaviour=False
    )
    usable = (m for m in matches if _RANKS[m.encoding] < 2 or "Basic Latin" in m.alphabets)
    match = min(usable, key=lambda each: _RANKS[each.encoding], default=None)
    if match is not None and (match.bom or not encoding):
        encoding = match.encoding
    if not encoding:
        raise Unreadable(f"It is not valid UTF-8, UTF-16 or Windows-1252. {_WAY_OUT}")
    try:
        text = content.decode(encoding).removesuffix("\x1a")
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Unreadable(f"Line {line} is not valid {encoding}. {_WAY_OUT}") from None
    text = re.sub("\r*\n|[\r\x0b\x0c]", "\n", text).replace("\ufeff", "")
    if text.count("\x00") <= 1 + len(text) // 100:  # A stray one; many mean that it is not text.
        text = text.replace("\x00", "")
    if found := _CONTROL.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise Unreadable(
            f"Line {line} has the control character {found[0]!r}, so it "
            f"is not text, or not in a known encoding. {_WAY_OUT}"
        )
    text = unicodedata.normalize("NFC", re.sub("[\xa0\u202f]", " ", text).replace("\u200b", ""))
    return "\n".join(line.rstrip(" ") for line in text.split("\n")), codecs.lookup(encoding).name
