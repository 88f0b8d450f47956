"""Sentences that lower layers store or raise in English, put in the reader's language."""

import re

from django.utils.translation import gettext, gettext_noop

from .display import count

# Anything else may be someone's own words, which must not be looked up in the catalogue.
_FIXED = {
    gettext_noop("Staff hold the conversation."),
    gettext_noop("Staff took over the conversation."),
    gettext_noop("A newer message interrupted it."),
    gettext_noop("The message is empty."),
    gettext_noop("Memory belongs to a session_id or to a dataset. Give one of them."),
}
_WITH_VALUES = (
    gettext_noop("The budget's %(name)s of %(limit)s was reached."),
    gettext_noop(
        "The message has %(length)s characters; the limit is %(limit)s (MAX_MESSAGE_LENGTH)."
    ),
    gettext_noop("Another entry has the key %(key)s."),
    gettext_noop(
        "%(name)s cannot be a dataset's name. Use at most 50 ASCII letters, digits, '_' and '-'."
    ),
)
_PATTERNS = {
    sentence: re.compile(re.sub(r"%\\\((\w+)\\\)s", r"(?P<\1>.{1,300})", re.escape(sentence)))
    for sentence in _WITH_VALUES
}
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+")


def translated(said: object) -> str:
    """A reason or an error: translated if it is one of ours, and otherwise as it is."""
    text = str(said)
    if text in _FIXED:
        return gettext(text)
    for sentence, pattern in _PATTERNS.items():
        if found := pattern.fullmatch(text):
            return gettext(sentence) % {k: _localised(v) for k, v in found.groupdict().items()}
    return text


def _localised(value: str) -> str:
    """In Portuguese, "10,000" would be ten."""
    return count(int(value.replace(",", ""))) if _THOUSANDS.fullmatch(value) else value
