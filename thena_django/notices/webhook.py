"""Sends a batch as a signed webhook, by the Standard Webhooks specification."""

import base64
import hmac
import json
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django.utils.http import parse_http_date_safe

from ..db.clock import as_aware
from ..engine.wording import Code, text_of
from ..models import Notice
from ..transports import http
from ..transports.base import TransportError
from .batches import PATIENCE_SECONDS, Batch, Failure
from .links import batch_url, notice_url

SECRET_PREFIX = "whsec_"
#: The specification's bounds.
MIN_KEY_BYTES, MAX_KEY_BYTES = 24, 64
_GONE = 410


def signing_key(secret: str) -> bytes | None:
    """Return the key in a secret, or None if the secret does not have the standard form."""
    encoded = secret.removeprefix(SECRET_PREFIX)
    with suppress(ValueError):
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        if encoded != secret and MIN_KEY_BYTES <= len(key) <= MAX_KEY_BYTES:
            return key
    return None


def build_body(batch: Batch) -> bytes:
    items = [_item(notice, batch.destination.INCLUDE_TEXT) for notice in batch.listed]
    payload = {
        "type": batch.kind.name,
        "timestamp": items[0]["timestamp"],
        "data": {
            "count": batch.count,
            "summary": batch.kind.describe(batch.count),
            "url": batch_url(batch),
            "items": items,
        },
    }
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()


async def post(batch: Batch, body: bytes) -> Failure | None:
    keys = [key for secret in batch.destination.secrets if (key := signing_key(secret))]
    if not keys:
        return Failure(Code.NO_WEBHOOK_SECRET())
    headers = _signed_headers(f"msg_{batch.id.hex}", body, keys)
    try:
        answer = await http.request(
            batch.destination.URL or "", headers, PATIENCE_SECONDS, body=body, reads_answer=False
        )
    except TransportError as error:
        return Failure(text_of(error))
    if answer.is_success:
        return None
    problem = Code.SERVICE_ANSWERED(status=str(answer.status))
    return Failure(problem, _seconds_in(answer.retry_after), is_final=answer.status == _GONE)


def _signed_headers(message_id: str, body: bytes, keys: list[bytes]) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signed = f"{message_id}.{timestamp}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys)
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{each}" for each in signatures),
    }


def _item(notice: Notice, includes_text: bool) -> dict[str, Any]:
    item = {
        "id": notice.pk,
        "timestamp": _in_utc(notice.created_at),
        "url": notice_url(notice),
        "tenant": notice.tenant,
        "conversation_id": notice.conversation_id,
        "run_id": notice.run_id and str(notice.run_id),
        **notice.details,
    }
    if not includes_text:
        return item
    about, columns = (
        notice.run or notice.conversation,
        ("contact_name", "phone_number", "session_id"),
    )
    return item | {"text": notice.text} | {name: getattr(about, name, "") for name in columns}


def _in_utc(moment: datetime) -> str:
    return as_aware(moment).astimezone(UTC).isoformat().replace("+00:00", "Z")


def _seconds_in(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    return (parse_http_date_safe(retry_after) or 0) - time.time()
