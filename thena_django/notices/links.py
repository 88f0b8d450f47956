"""Where a notice leads in the admin, as whole addresses. They are made with no request."""

from django.urls import NoReverseMatch, get_script_prefix, reverse

from ..conf import get_settings
from ..models import Notice
from .batches import Batch
from .kinds import Kind, kind_named


def batch_url(batch: Batch) -> str | None:
    """Return the one notice's link, or the page that lists them all."""
    if batch.count == 1 and batch.listed:
        return notice_url(batch.listed[0])
    return _list_url(batch.kind)


def notice_url(notice: Notice) -> str | None:
    kind = kind_named(notice.kind)
    if kind.stays_open:  # Its text is on its own page, and perhaps nowhere else.
        return _admin_url("notice_change", notice.pk)
    if notice.run_id:
        return _admin_url("run_change", notice.run_id)
    if notice.conversation_id:
        return _admin_url("conversation_change", notice.conversation_id)
    return _list_url(kind)


def _list_url(kind: Kind) -> str | None:
    url = _admin_url(f"{kind.page}_changelist")
    return f"{url}?{kind.query}" if url and kind.query else url


def _admin_url(view: str, *ids: object) -> str | None:
    try:
        path = reverse(f"admin:thena_django_{view}", args=ids)
    except (NoReverseMatch, AttributeError):  # The latter when there is no ROOT_URLCONF.
        return None
    # SITE_URL has the script prefix, which only a request's own thread knows.
    return f"{get_settings().SITE_URL.rstrip('/')}/{path.removeprefix(get_script_prefix())}"
