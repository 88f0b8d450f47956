"""Sentences on how a model call went, from its step's `meta`."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ..generic.display import count, excerpt


def call_notes(meta: Mapping[str, Any]) -> Iterator[str]:
    if isinstance(messages := meta.get("left_out_by_filter"), int) and messages > 0:
        text = ngettext(
            "A content filter refused the history, so %s earlier message was left out.",
            "A content filter refused the history, so %s earlier messages were left out.",
            messages,
        )
        yield text % count(messages)
    if files := _texts(meta, "left_out_files"):
        text = ngettext(
            "The model could not take this file: %s",
            "The model could not take these files: %s",
            len(files),
        )
        yield text % excerpt(", ".join(files), 200)
    reasons = _texts(meta, "asked_again_after")
    if "length" in reasons:
        yield _("An answer was cut short, so the model was asked again.")
    if "content_filter" in reasons:
        yield _("A content filter stopped an answer, so the model was asked again.")
    for error in _texts(meta, "fell_back_after"):
        yield _("A fallback answered after this error: %s") % excerpt(error, 200)


def _texts(meta: Mapping[str, Any], key: str) -> list[str]:
    """The site's own code writes to `meta` too, so a value may have any shape."""
    values = meta.get(key)
    return [str(each) for each in values] if isinstance(values, list) else []
