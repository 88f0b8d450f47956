"""An answer's citations in words, for any chat."""

from collections.abc import Sequence

from django.utils.translation import gettext as _

from ..engine.citations import StoredCitation


def label_of(citation: StoredCitation) -> str:
    title: str = citation["title"]
    return title if citation["page"] is None else _("%(title)s, p. %(page)s") % citation


def as_text(citations: Sequence[StoredCitation]) -> str:
    """Return the lines that go under a reply, or "". A chat makes a link of a bare URL."""
    lines = (
        "- " + ": ".join(dict.fromkeys(filter(None, [label_of(each), each["url"]])))
        for each in citations
    )
    return "\n".join([_("Sources:"), *lines]) if citations else ""
