"""Keeping credentials out of errors, steps and logs."""

import re
import traceback
from collections.abc import Callable

from ..wording import Code, Sentence, keep_code, text_of
from .values import clean_text

MASK = "***"
_SECRET_NAME = r"(?:api[_-]?key|secret(?:[_-]?key)?|password|passwd|token)"
#: A plain word with another after it, as in "Invalid token: Session has expired". A token is made
#: by a machine and looks otherwise. A password may look so, and gets no such benefit of the doubt.
_PROSE = r"(?-i:[^\W\d_][^\W\d_A-Z]{0,14} [^\W\d_])"
# In each pattern, group 1 stays and the rest of the match is the secret.
_PATTERNS = [
    re.compile(rf"(\bBearer\s+)(?!{_PROSE})[\w.~+/=-]{{6,}}", re.IGNORECASE),
    re.compile(
        r"(\bAuthorization['\"]?\s*[:=]\s*['\"]?(?:Basic|Bearer|Token)\s+)[\w.~+/=-]+", re.I
    ),
    re.compile(r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)"),
    re.compile(rf"({_SECRET_NAME}['\"]?\s{{0,3}}[:=]\s{{0,3}}['\"])[^'\"\n]+", re.IGNORECASE),
    re.compile(
        rf"(?!(?<![\w-])token: {_PROSE})"
        rf"({_SECRET_NAME}\s{{0,3}}[:=]\s{{0,3}}|[?&]key=)[^\s'\"&,;)}}]+",
        re.IGNORECASE,
    ),
    re.compile(r"()\b(?:sk|rk|gsk|xai|hf|ghp|thena)[-_](?=[\w-]{0,200}[\dA-Z])[\w-]{16,}"),
    re.compile(r"()\b(?:AIza[\w-]{30,}|AKIA[0-9A-Z]{16}|EAA[0-9A-Za-z]{30,})"),
]
#: What each pattern needs to match. Most text has none of it, and this search is far quicker.
_CLUE = re.compile(
    r"bearer|authorization|://|key|secret|passw|token|(?:sk|rk|xai|hf|ghp|thena)[-_]|aiza|akia|eaa"
)
_SECRET_KEY = re.compile(rf"(?:{_SECRET_NAME}|authorization)$", re.IGNORECASE)

Mask = Callable[[str], str]


def mask_secrets(text: str) -> str:
    """Hide bearer tokens, well-known key formats, `password=` pairs and passwords in URLs."""
    if not _CLUE.search(text.casefold()):
        return text
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\g<1>{MASK}", text)
    return text


def mask_named_secrets(value: object) -> object:
    """Hide the values that a JSON object keeps under a name such as "password"."""
    if isinstance(value, list):
        return [mask_named_secrets(item) for item in value]
    if isinstance(value, dict):
        return {
            key: MASK if _SECRET_KEY.search(key) else mask_named_secrets(item)
            for key, item in value.items()
        }
    return value


def summarise_error(error: BaseException, mask: Mask) -> str:
    """The error's class and text, with the text's code if it has one."""
    name, text = type(error).__name__, error_text(error)
    summary = mask(clean_text(f"{name}: {text}".removesuffix(": ")))
    is_ours = isinstance(text, Sentence)
    return keep_code(Code.RAISED(name=name, text=text), summary) if is_ours else summary


def error_text(error: BaseException) -> str:
    try:
        return text_of(error)
    except Exception:  # It may hold a model instance, whose text would query on the event loop.
        return ""


def format_traceback(error: BaseException, mask: Mask) -> str:
    return mask(clean_text("".join(traceback.format_exception(error))))


def trace_without_text(error: BaseException) -> str:
    """For a log: the traceback and the class, without the text, which may quote a customer."""
    return "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])


def locate_error(error: BaseException) -> str:
    """The error's class and place without its text, which may quote a customer."""
    places = traceback.extract_tb(error.__traceback__)
    name = type(error).__name__
    return f"{name} at {places[-1].filename}:{places[-1].lineno}" if places else name
