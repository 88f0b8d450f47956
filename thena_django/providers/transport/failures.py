"""Why an attempt failed, whether another may work, and how to say so."""

import json
import math
import re
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from ...engine.errors import ContentRefused, ContextOverflow, ProviderError
from ...engine.support.values import clean_text
from .endpoint import Endpoint

MAX_DETAIL_LENGTH = 500
_OVERFLOW = re.compile(
    "|".join(
        [
            r"context[_ ](length|window|size)[_ ](has been )?exceed",  # OpenAI's code, MiniMax
            r"exceeds?[_ ](the )?(available |model's )?context",  # OpenAI, llama.cpp
            r"maximum (context|prompt|model) length",  # OpenAI, vLLM, Mistral, OpenRouter, xAI
            r"(prompt|input) (is )?too long",  # Anthropic, Bedrock, Ollama
            r"input token count.{0,40}exceeds",  # Gemini
            r"reduce the length of the messages",  # Groq
            r"(greater|longer) than the (model's )?context length",  # LM Studio, Together
            r"exceeded model token limit",  # Kimi
        ]
    ),
    re.IGNORECASE,
)
_FILTERED = re.compile(
    "|".join(
        [
            r'"content_filter"|content (management|filtering) policy',  # Azure, Anthropic
            r"content_policy_violation|invalid_prompt|bio_policy",  # OpenAI
            r"Content Exists Risk|data_inspection_failed",  # DeepSeek, Qwen
            r"input was flagged",  # OpenRouter
        ]
    ),
    re.IGNORECASE,
)
#: One request that is over a limit per minute will be over it in every minute.
_TOO_LARGE = re.compile("request too large", re.IGNORECASE)
_TOO_MANY_TOOLS = re.compile(
    "|".join(
        [
            r"\btools\W{1,6}array too long",  # OpenAI
            r"\btools\W{1,6}maximum number of items",  # Groq
            r"maximum tools limit",  # xAI
            r"at most \d+ function declarations",  # Gemini
            r"too many tools\b|more than \d+ tools\b",
        ]
    ),
    re.IGNORECASE,
)
#: How the cause of such a failure begins.
TOO_MANY_TOOLS = "takes fewer tools"
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(unknown|invalid) model|model.{0,100}(not exist|not found)", re.IGNORECASE
)
_LASTING = re.compile(r"invalid_|image_|authentication_error|permission_error")


class Failure(Exception):
    """A failed attempt. It never leaves the provider, since `detail` may quote a key."""

    def __init__(
        self,
        cause: str,
        detail: str = "",
        *,
        transient: bool = False,
        kind: type[ProviderError] = ProviderError,
        is_refusal: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(cause)
        #: Our own words, which follow "The server".
        self.cause = cause
        self.detail = detail
        self.transient = transient
        self.kind = kind
        #: The server would not take the request as it was written, for a reason unknown to us.
        self.is_refusal = is_refusal
        self.retry_after = retry_after
        self.may_retry = transient
        #: A 429 from a server that is taking our other calls.
        self.is_only_busy = False
        self.status = 0
        #: The server's whole error, as it came and as text to search.
        self.body: object = None
        self.words = ""

    def as_error(
        self, model: str, endpoint: Endpoint, attempts: int, advice: str = ""
    ) -> ProviderError:
        after = f" after {attempts} attempts" if attempts > 1 else ""
        text = f"The call to {model!r} failed{after}: the server at {endpoint.host} {self.cause}."
        if self.retry_after:
            text += f" It asked for a wait of {self.retry_after:.0f} s."
        text += f" {advice}".rstrip()
        # Redacted before it is cut, so that no half of a key is left.
        detail = " ".join(endpoint.redact(clean_text(self.detail)).split())
        error = self.kind(text, transient=self.transient, details=detail[:MAX_DETAIL_LENGTH])
        error.retry_after = self.retry_after
        error._is_setup_fault = self.kind is ProviderError and self.status in (401, 402, 403, 404)
        return error


def refuse_call(model: str, problems: list[str]) -> None:
    """Raise ProviderError if there are `problems`, before anything is sent."""
    if problems:
        error = ProviderError(f"The model {model!r} cannot be called. {' '.join(problems)}")
        error._is_setup_fault = True
        raise error


def http_failure(status: int, body: object, headers: Mapping[str, str]) -> Failure:
    # The whole body is searched: a gateway nests the words of the server behind it.
    whole = body if isinstance(body, str) else json.dumps(body)
    failure = _by_status(status, whole, _message_in(body) or (whole if body else ""), headers)
    failure.status, failure.body, failure.words = status, body, whole
    if headers.get("x-should-retry") == "false":
        failure.may_retry = False
    return failure


def _by_status(status: int, whole: str, detail: str, headers: Mapping[str, str]) -> Failure:
    code = f"(HTTP {status})"
    if status in (400, 403, 422, 451) and _FILTERED.search(whole):
        return Failure(f"filtered the request for its content {code}", detail, kind=ContentRefused)
    if status == 401:
        return Failure(f"refused the API key {code}", detail)
    if status == 403:
        return Failure(f"denied access {code}", detail)
    if status == 402 or "insufficient_quota" in whole:
        return Failure(f"says that the account is out of credit {code}", detail)
    if status == 429 and not _TOO_LARGE.search(whole):
        cause = f"is limiting the rate of calls {code}"
        return Failure(cause, detail, transient=True, retry_after=_retry_after(headers))
    if _TOO_MANY_TOOLS.search(whole):  # Not marked as a refusal, as no reshaping can mend it.
        return Failure(f"{TOO_MANY_TOOLS} than it was sent {code}", detail)
    if status in (413, 429) or _OVERFLOW.search(whole):
        failure = Failure(f"found the request too long {code}", detail, kind=ContextOverflow)
        failure.transient = status == 429  # The limit is the account's, so a fallback may take it.
        return failure
    if status in (408, 409) or status >= 500:
        cause = f"had an error {code}"
        return Failure(cause, detail, transient=True, retry_after=_retry_after(headers))
    if _UNKNOWN_MODEL.search(whole):
        return Failure(f"does not know that model {code}", detail)
    if status == 404:
        return Failure(f"has no such model or path {code}. Check model and base_url", detail)
    if 300 <= status < 400:
        cause = f"redirected the call {code}. Set base_url to the final address"
        return Failure(cause, headers.get("location", ""))
    return Failure(f"refused the request {code}", detail, is_refusal=True)


def is_output_filtered(failure: Failure, *, has_output: bool) -> bool:
    """Whether a filter stopped the model's answer, and so not anything in the request."""
    return failure.kind is ContentRefused and (has_output or "Output blocked" in failure.words)


def reported_failure(error: object) -> Failure:
    """An error inside a response whose status was 200. Its `code` may be the real status."""
    fields = error if isinstance(error, dict) else {}
    if re.fullmatch(r"[45]\d\d", code := str(fields.get("code"))):
        return http_failure(int(code), error, {})
    is_lasting = _LASTING.search(f"{fields.get('type')} {code}") or _FILTERED.search(
        json.dumps(code)
    )
    failure = http_failure(400 if is_lasting else 500, error, {})
    failure.cause = "reported an error in place of an answer"
    return failure


def network_failure(error: BaseException) -> Failure:
    """Build a Failure from the chain of causes, in which the system's own error comes last."""
    chain = [error]
    while chain[-1].__cause__ is not None:
        chain.append(chain[-1].__cause__)
    if isinstance(chain[-1], Failure):  # An SDK has wrapped one of ours.
        return chain[-1]
    causes: dict[type[BaseException], str] = {
        ConnectionRefusedError: "refused the connection",
        socket.gaierror: "could not be found by that name",
        ssl.SSLError: "could not set up TLS",
        TimeoutError: "timed out",
    }
    for kind, cause in causes.items():
        if found := [each for each in chain if isinstance(each, kind)]:
            return Failure(cause, _without_urls(found[0]), transient=True)
    detail = f"{type(chain[-1]).__name__}: {_without_urls(chain[-1])}"
    return Failure("could not be reached, or broke the connection", detail, transient=True)


def _without_urls(error: BaseException) -> str:
    """The error's text without URLs: aiohttp quotes the whole address, which may hold a key."""
    return re.sub(r"https?://\S+", "", str(error))


def error_in(body: object) -> object:
    """The error itself, out of its envelope."""
    if isinstance(body, list) and body:  # Gemini wraps its error in a list.
        body = body[0]
    return body.get("error", body) if isinstance(body, dict) else body


def _message_in(body: object) -> str:
    if isinstance(body := error_in(body), dict):
        metadata = body.get("metadata")
        # OpenRouter says only "Provider returned error", and keeps the cause here.
        raw = metadata.get("raw") if isinstance(metadata, dict) else None
        body = body.get("message") or body.get("detail")
        if raw:
            body = f"{body}: {raw if isinstance(raw, str) else json.dumps(raw)}"
    return body if isinstance(body, str) else ""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) / per_second):
                return max(seconds, 0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None
