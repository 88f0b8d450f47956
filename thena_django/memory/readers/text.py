"""Bytes, however they were saved, as clean text."""

import codecs
import re
import unicodedata

from .passages import Unreadable

# UTF-32's marks begin with UTF-16's, so they come first.
_MARKED = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel or Word file, or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an old Excel or Word file",
    b"%PDF-": "a PDF",
    b"{\\rtf": "an RTF document",
    b"\x1f\x8b": "compressed",
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
# What the letters of Mac Roman, DOS and non-Latin code pages turn into in Windows-1252.
_GARBLED = re.compile("[A-Za-z][‚ƒ„†‡ˆ‰‹›˜¡¢£¤¦]+[a-z]|[a-z][ŽŸÆŠŒ]|[À-ÿ]{5}")
_UTF8_LETTER = re.compile(rb"[\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")
_WAY_OUT = "Save it as UTF-8, or name its encoding with --encoding."


def decode(content: bytes, encoding: str | None = None) -> str:
    for signature, kind in _NOT_TEXT.items():
        if content.startswith(signature):
            raise Unreadable(f"It is {kind}. Save it as CSV, Markdown or plain text.")
    text = _decoded(content, encoding).removesuffix("\x1a")
    text = re.sub("\r*\n|[\r\x0b\x0c]", "\n", text).replace("\ufeff", "")
    if text.count("\x00") <= 1 + len(text) // 100:  # A stray one; many mean that it is not text.
        text = text.replace("\x00", "")
    if found := _CONTROL.search(text):
        raise Unreadable(
            f"Line {_line_at(text, found.start())} has the control character {found[0]!r}, so it "
            f"is not text, or not in a known encoding. {_WAY_OUT}"
        )
    text = unicodedata.normalize("NFC", re.sub("[\xa0\u202f]", " ", text).replace("\u200b", ""))
    return "\n".join(line.rstrip(" ") for line in text.split("\n"))


def _decoded(content: bytes, given: str | None) -> str:
    marked = next((name for mark, name in _MARKED if content.startswith(mark)), None)
    known = marked or given or _unmarked_utf16(content)
    try:
        return content.decode(known or "utf-8")
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(known or "utf-8", "replace").count("\n") + 1
    if known:
        raise Unreadable(f"Line {line} is not valid {known}. {_WAY_OUT}")
    if _UTF8_LETTER.search(content):
        raise Unreadable(f"It is UTF-8, but line {line} is not. Save the whole file as UTF-8.")
    text = content.decode("cp1252", "replace")
    if found := re.search("\ufffd", text) or _GARBLED.search(text):
        line = _line_at(text, found.start())
        raise Unreadable(f"Line {line} is neither UTF-8 nor Windows-1252. {_WAY_OUT}")
    return text


def _unmarked_utf16(content: bytes) -> str | None:
    """In Latin script, every other byte of UTF-16 is zero."""
    for name, high_bytes in (("utf-16-le", content[1::2]), ("utf-16-be", content[::2])):
        if high_bytes.count(0) > len(high_bytes) / 2:
            return name
    return None


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
