"""One request to a service, with its failures sorted by whether it can have arrived."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from ..engine.messages import File, Image
from ..engine.wording import Code, joined
from .base import OutcomeUnknown, TransportError
from .json_fields import LenientJson

CONNECT_SECONDS = 10
MAX_ANSWER_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    retry_after: str = ""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def json(self) -> LenientJson:
        return LenientJson.parse(self.body)

    def as_error(self, said: str = "") -> TransportError:
        """Return the error that the status alone implies."""
        text = joined(Code.SERVICE_ANSWERED(status=str(self.status)), said.rstrip())
        if self.status >= 500 and self.status != 503:  # A gateway may have passed the request on.
            return OutcomeUnknown(text, code=str(self.status))
        return TransportError(text, code=str(self.status), transient=self.status in (408, 429, 503))


class TooLarge(TransportError):
    def __init__(self) -> None:
        super().__init__(Code.LARGE_FILE())


async def request(
    url: str,
    headers: Mapping[str, str],
    timeout: float,
    *,
    json: Any = None,
    form: Mapping[str, str | Image | File] | None = None,
    body: bytes | None = None,
    reads_answer: bool = True,
    max_bytes: int = MAX_ANSWER_BYTES,
) -> Answer:
    """POST `json`, a `form` or a `body`, or else GET. A redirect would leak our credentials."""
    import aiohttp  # Here, as it would slow down every `manage.py`.

    data = _form_data(form) if form else body
    method = "GET" if json is None and data is None else "POST"
    has_left = False

    async def note_departure(*_: object) -> None:
        nonlocal has_left
        has_left = True

    # Not by the error's class: a proxy that refuses or drops a tunnel raises what a server would.
    trace = aiohttp.TraceConfig()
    trace.on_request_headers_sent.append(note_departure)
    timeouts = aiohttp.ClientTimeout(total=timeout, connect=min(CONNECT_SECONDS, timeout / 2))
    try:
        # A connection of its own: if a kept one had gone stale, the outcome would be unknown.
        async with (
            aiohttp.ClientSession(
                headers=headers, timeout=timeouts, proxy=_proxy_for(url), trace_configs=[trace]
            ) as session,
            session.request(method, url, json=json, data=data, allow_redirects=False) as response,
        ):
            read = bytearray()
            while reads_answer and (chunk := await response.content.readany()):
                read += chunk
                if len(read) > max_bytes:
                    raise TooLarge
            return Answer(response.status, bytes(read), response.headers.get("Retry-After", ""))
    except (aiohttp.ClientError, OSError) as error:
        cause = type(error).__name__
        if has_left:
            raise OutcomeUnknown(Code.SERVICE_SILENT(cause=cause)) from None
        raise TransportError(Code.SERVICE_UNREACHABLE(cause=cause), transient=True) from None


def _form_data(form: Mapping[str, str | Image | File]) -> Any:
    import aiohttp

    data = aiohttp.FormData()
    for name, value in form.items():
        if isinstance(value, str):
            data.add_field(name, value)
        else:
            file = BytesIO(value.content)
            data.add_field(name, file, content_type=value.content_type, filename=value.name)
    return data


def _proxy_for(url: str) -> str | None:
    """Return the environment's proxy. aiohttp's `trust_env` would also send `.netrc`'s password."""
    parts, proxies = urlsplit(url), getproxies()
    if not (proxy := proxies.get(parts.scheme)) or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def origin_of(url: str) -> tuple[str, str, int | None] | None:
    """Return the scheme, host and port, or None unless it is a plain http or https URL."""
    try:
        parts = urlsplit(url)
        origin = (parts.scheme, parts.hostname or "", parts.port)
    except ValueError:
        return None
    is_plain = re.fullmatch(r"[\w.:\[\]-]+", parts.netloc, re.ASCII) and url.isprintable()
    return origin if is_plain and parts.scheme in ("http", "https") else None


def option_problems(base_url: str, timeout: object, **required: str) -> list[str]:
    problems = [f"{name} is empty." for name, value in required.items() if not value]
    if origin_of(base_url) is None:
        problems.append("base_url is not an http or https URL.")
    if not isinstance(timeout, int | float) or not 0 < timeout <= 60:
        problems.append(f"timeout must be more than 0 and at most 60 seconds, not {timeout!r}.")
    return problems


def option(value: object) -> str:
    """Return an option as stripped text.

    An unset environment variable gives None, and a secret from a file ends with a line break.
    """
    return str(value or "").strip()
