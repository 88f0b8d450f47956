"""Comparing and hiding a transport's credentials."""

import hmac
import re

from ..engine.support.secrets import MASK


def is_secret(given: str, expected: str) -> bool:
    """In constant time. Nothing matches a secret that was left empty."""
    return bool(expected) and hmac.compare_digest(
        given.encode(errors="replace"), expected.encode(errors="replace")
    )


def hide(text: str, *secrets: str) -> str:
    for secret in filter(None, secrets):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
    return text
