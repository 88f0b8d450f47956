"""The bracketed lines of an inbox's messages, which are stored in English for the agent.

`transports.labels` and `messaging.inbound.as_text` write them. Staff get a wording of their own.
"""

import re
from typing import Any

from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from ...transports import labels

_FILES = {
    "Image": pgettext_lazy("label", "Image"),
    "Video": pgettext_lazy("label", "Video"),
    "Audio": pgettext_lazy("label", "Audio"),
    "Voice note": pgettext_lazy("label", "Voice note"),
    "Document": pgettext_lazy("label", "Document"),
    "Sticker": pgettext_lazy("label", "Sticker"),
}
#: What stands alone in its brackets, or before a colon and the details.
_HEADS: dict[str, Any] = {
    **_FILES,
    **{f"{kind}, which you cannot hear": name for kind, name in _FILES.items()},
    "Location": pgettext_lazy("label", "Location"),
    "Contact card": pgettext_lazy("label", "Contact card"),
    "Form": pgettext_lazy("label", "Form"),
    "Order": pgettext_lazy("label", "Order"),
    "From the advert": _("From the advert"),
    "From the post": _("From the post"),
    "About the product": _("About the product"),
    "An empty message": _("An empty message"),
    "A message that cannot be shown here. Its kind": _(
        "A message that cannot be shown here. Its kind"
    ),
}
_LINES = {
    labels.FORWARDED: _("[Forwarded]"),
    labels.OPENED_CHAT: _("[The contact opened the chat, and has not written yet]"),
    labels.UNAVAILABLE: _("[A message that did not reach us]"),
    "[In reply to an earlier message]": _("[In reply to an earlier message]"),
    "[Edited an earlier message to read]": _("[Edited an earlier message to read]"),
}
_PATTERNS = {
    re.compile(r'\[In reply to (".*")\]'): _("[In reply to %s]"),
    re.compile(r'\[Edited (".*") to read\]'): _("[Edited %s to read]"),
    re.compile(r"\[Chosen from a menu\. (.*)\]"): _("[Chosen from a menu. %s]"),
    re.compile(rf"\[({'|'.join(_FILES)}), transcribed\]"): _("[Transcribed: %s]"),
}
#: It need not end on its line: an address or a form's answers may have several.
_HEAD = re.compile(rf"\[({'|'.join(map(re.escape, _HEADS))})(?=\]$|: )")
_BRACKETED = re.compile(r"^\[.*", re.MULTILINE)


def translate_labels(text: str) -> str:
    """Return the text of an inbox's message, with its labels in the reader's language."""
    return _BRACKETED.sub(lambda line: _translate_line(line[0]), text)


def _translate_line(line: str) -> str:
    if line in _LINES:
        return str(_LINES[line])
    if head := _HEAD.match(line):
        return f"[{_HEADS[head[1]]}{line[head.end() :]}"
    for pattern, wording in _PATTERNS.items():
        if found := pattern.fullmatch(line):
            return str(wording) % _FILES.get(found[1], found[1])
    return line
