"""`cite`: let a run's answers cite a source."""

from urllib.parse import quote, urljoin, urlsplit

from ..conf import get_settings
from ..engine.citations import Citation, id_of, marker_of
from ..engine.errors import ContextUnavailable, InvalidInput
from ..engine.state.scope import current_scope
from ..engine.support.values import clean_text, is_text

MAX_TITLE_LENGTH, MAX_URL_LENGTH = 200, 2_000
#: Not `*` or `]`, which a chat's formatting would take for its own.
_SAFE_IN_URL = "%/:?#@!$&'()+,;=~"


def cite(title: str, *, page: int | None = None, url: str = "") -> str:
    """Return the marker with which the model can cite a source. Give it beside the passage.

    Call it in a tool or a function step; it counts only if that call succeeds. The contact is
    shown the title, the page and the URL. Outside a run it only returns the marker.
    """
    if not is_text(title) or not (title := " ".join(clean_text(str(title)).split())):
        raise InvalidInput("cite() takes a title that is not empty.")
    if page is not None and (type(page) is not int or page < 0):
        raise InvalidInput(f"page is a whole number or None, not {page!r:.50}.")
    if not isinstance(url, str):
        raise InvalidInput(f"url is text, not {type(url).__name__}.")
    if len(title) > MAX_TITLE_LENGTH:
        title = title[: MAX_TITLE_LENGTH - 1] + "…"
    citation = Citation(title=title, page=page, url=_as_link(url))
    if scope := current_scope.get():
        if scope.attached is None:
            raise ContextUnavailable("cite() belongs in a tool or a function step, not in a hook.")
        scope.attached.citable[id_of(citation)] = vars(citation)
    return marker_of(id_of(citation))


def _as_link(url: str) -> str:
    """Return a whole http or https address, or "". A path is taken to be on `SITE_URL`."""
    url = clean_text(url).strip()
    try:
        parts = urlsplit(urljoin(get_settings().SITE_URL, url) if url.startswith("/") else url)
    except ValueError:
        return ""
    # A user's name or password in an address is not for the contact.
    is_plain_host = parts.hostname and not any(c in "@\\" or c.isspace() for c in parts.netloc)
    if parts.scheme not in ("http", "https") or not is_plain_host:
        return ""
    rest = {n: quote(getattr(parts, n), _SAFE_IN_URL) for n in ("path", "query", "fragment")}
    link = parts._replace(**rest).geturl()
    return link if len(link) <= MAX_URL_LENGTH else ""
