"""Where a model is served, and the credentials that go there and nowhere else."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from urllib.parse import parse_qsl, urlsplit

from ..engine.masking import MASK, mask_secrets

DEFAULT_BASE_URL = "https://api.openai.com/v1"
#: A secret shorter than this is hidden only as a whole word, or the key "x" would garble errors.
SHORT_SECRET = 8
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")


class Endpoint:
    def __init__(
        self, base_url: str | None, api_key: str | None, extra_headers: Mapping[str, str]
    ) -> None:
        if not base_url:
            base_url, api_key = DEFAULT_BASE_URL, api_key or os.environ.get("OPENAI_API_KEY")
        self._url = str(base_url).strip()
        root, _, query = self._url.partition("?")
        self.base_url = root.rstrip("/")
        self.query = dict(parse_qsl(query))
        # A key read from a file often ends with a line break.
        key = str(api_key or "").strip()
        self.headers = {"authorization": f"Bearer {key}"} if key else {}
        self.headers |= {name.lower(): str(value).strip() for name, value in extra_headers.items()}

    @property
    def host(self) -> str:
        """The server's name for messages: no other part of a URL is sure to hold no secret."""
        return urlsplit(self._url).netloc

    def problems(self) -> list[str]:
        return list(self._problems)

    @cached_property
    def _problems(self) -> list[str]:
        problems = []
        if not self._is_well_formed():
            problems.append(
                "base_url is not an http or https URL. Write it like 'http://localhost:8080/v1'."
            )
        elif "@" in self.host:
            problems.append("base_url holds credentials. Give them in api_key or extra_headers.")
        elif self.base_url.endswith("/chat/completions"):
            problems.append("base_url ends with '/chat/completions'. Leave that part out.")
        if self.base_url == DEFAULT_BASE_URL and "authorization" not in self.headers:
            problems.append(
                "There is no API key. Give api_key, or leave base_url out and set the "
                "environment variable OPENAI_API_KEY."
            )
        for name, value in self.headers.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                what = "The API key" if name == "authorization" else f"The header {name!r}"
                problems.append(f"{what} has a character that HTTP does not allow.")
        return problems

    def redact(self, text: str) -> str:
        """Hide whatever we sent that a server may quote back."""
        values = [*self.headers.values(), *self.query.values()]
        secrets = {value.split()[-1] for value in values if value.strip()}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= SHORT_SECRET:
                text = text.replace(secret, MASK)
            else:
                text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", MASK, text)
        return mask_secrets(text)

    def _is_well_formed(self) -> bool:
        try:
            parts = urlsplit(self._url)
            has_address = bool(parts.hostname) and parts.port != 0
        except ValueError:
            return False
        is_clean = self._url.isprintable() and " " not in self._url and not parts.fragment
        return has_address and is_clean and parts.scheme in ("http", "https")
