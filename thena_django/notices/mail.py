"""Sends a batch as a plain-text e-mail, through Django's own backend."""

import django
from django.conf import settings
from django.core import mail
from django.core.mail.utils import DNS_NAME
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import ngettext

from ..db.clock import as_aware
from ..models import Notice
from .batches import PATIENCE_SECONDS, Batch
from .links import batch_url, notice_url

#: The details that mean something to a person.
_SHOWN = ("workflow", "tool", "model", "worker", "error_code", "server", "cause")


def send_mail(batch: Batch) -> None:
    headline = batch.kind.describe(batch.count)
    family, _, topic = batch.kind.name.partition(".")
    if family == "site" and topic != "notice":
        headline = f"{headline} ({topic})"
    parts = [headline, *(_describe(each, batch.destination.INCLUDE_TEXT) for each in batch.listed)]
    if unlisted := batch.count - len(batch.listed):
        parts.append(ngettext("And %s more.", "And %s more.", unlisted) % unlisted)
    if batch.count > 1 and (url := batch_url(batch)):
        parts.append(url)
    message = mail.EmailMessage(
        f"{settings.EMAIL_SUBJECT_PREFIX}{headline}",
        "\n\n".join(parts) + "\n",
        to=batch.destination.EMAIL,
        # The same id in every attempt lets a mailbox drop a repeat.
        headers={"Message-ID": f"<{batch.id.hex}@{DNS_NAME}>", "Auto-Submitted": "auto-generated"},
    )
    if django.VERSION < (6, 1):  # By default it would wait for ever. Later, MAILERS has timeouts.
        message.connection = mail.get_connection(timeout=settings.EMAIL_TIMEOUT or PATIENCE_SECONDS)
    message.send()


def _describe(notice: Notice, includes_text: bool) -> str:
    when = date_format(timezone.localtime(as_aware(notice.created_at)), "SHORT_DATETIME_FORMAT")
    facts = [when, notice.tenant, *map(notice.details.get, _SHOWN)]
    if "limit_usd" in notice.details:
        facts.append("${spent_usd} / ${limit_usd}".format_map(notice.details))
    quoted = []
    if includes_text:
        about = notice.run or notice.conversation
        facts.append(about and about.contact_label)
        # Quoted, so that a contact's words cannot pass for ours, or for our link.
        quoted = [f"> {line}" for line in notice.text.splitlines()]
    first = " ".join(" · ".join(filter(None, facts)).split())
    return "\n".join(filter(None, [first, *quoted, notice_url(notice)]))
