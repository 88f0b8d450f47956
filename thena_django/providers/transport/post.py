"""What is sent to a model's server."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...engine.support.values import to_json

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=to_json).encode


def encode_body(fields: Mapping[str, Any]) -> bytes:
    """Encode the fields as JSON, without those that are None."""
    body = {name: value for name, value in fields.items() if value is not None}
    return _encode(body).encode(errors="replace")


@dataclass(frozen=True)
class Post:
    #: Under `base_url`.
    path: str
    body: bytes = field(repr=False)
    #: Seconds of silence before it fails.
    timeout: float
    #: A name, content and type. With it, the body's fields go as a form.
    file: tuple[str, bytes, str] | None = field(default=None, repr=False)
