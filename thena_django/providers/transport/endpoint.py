"""Where a model is served, and the credentials that go there and nowhere else."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Literal
from urllib.parse import parse_qsl, urlsplit

from ...engine.support.secrets import MASK, mask_secrets

DEFAULT_BASE_URL = "https://api.openai.com/v1"
ANTHROPIC_BASE_URL = "https://api.anthropic.com"
_PATHS = ("/chat/completions", "/responses", "/messages")
#: A secret shorter than this is hidden only as a whole word, or the key "x" would garble errors.
SHORT_SECRET = 8
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")

Sdk = Literal["openai", "anthropic"]


class Endpoint:
    """A server's address and headers. The environment's key goes only to its own vendor."""

    def __init__(
        self,
        base_url: str | None,
        api_key: str | None,
        extra_headers: Mapping[str, str],
        sdk: Sdk = "openai",
    ) -> None:
        self.sdk = sdk
        self._vendors_url = DEFAULT_BASE_URL if sdk == "openai" else ANTHROPIC_BASE_URL
        self._key_variable = f"{sdk.upper()}_API_KEY"
        if not base_url:
            base_url, api_key = self._vendors_url, api_key or os.environ.get(self._key_variable)
        self._url = str(base_url).strip()
        root, _, query = self._url.partition("?")
        self.base_url = root.rstrip("/")
        if sdk == "anthropic":  # Its SDK's paths begin with the version, and people add it too.
            self.base_url = self.base_url.removesuffix("/v1")
        self._query = query
        # A key read from a file often ends with a line break.
        key = str(api_key or "").strip()
        self.headers = {"authorization": f"Bearer {key}"} if key else {}
        self.headers |= {name.lower(): str(value).strip() for name, value in extra_headers.items()}

    def url_of(self, path: str) -> str:
        """Build a path's whole address. The SDK would append the path to `base_url`'s query."""
        return f"{self.base_url}{path}?{self._query}".removesuffix("?")

    @cached_property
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
        elif path := next(filter(self.base_url.endswith, _PATHS), ""):
            problems.append(f"base_url ends with {path!r}. Leave that part out.")
        has_key = self.headers.keys() & {"authorization", "x-api-key"}
        if self.base_url == self._vendors_url and not has_key:
            problems.append(
                "There is no API key. Give api_key, or leave base_url out and set the "
                f"environment variable {self._key_variable}."
            )
        for name, value in self.headers.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                what = "The API key" if name == "authorization" else f"The header {name!r}"
                problems.append(f"{what} has a character that HTTP does not allow.")
        return problems

    def redact(self, text: str) -> str:
        """Hide whatever we sent that a server may quote back."""
        values = [*self.headers.values(), *dict(parse_qsl(self._query)).values()]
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
