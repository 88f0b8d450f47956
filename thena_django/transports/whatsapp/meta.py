"""Meta's WhatsApp Cloud API."""

import hashlib
import hmac
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseForbidden
from django.http.request import validate_host

from ...engine.messages import File, Image
from ...engine.wording import Code, text_of
from .. import http
from ..base import OutcomeUnknown, Outgoing, Transport, TransportError, hide, is_secret
from ..content import Choices, Template
from ..events import Event
from . import meta_messages
from .languages import template_language_for
from .meta_webhook import read_error, read_webhook

GRAPH_URL = "https://graph.facebook.com/v26.0"
MEDIA_HOSTS = (".fbsbx.com", ".fbcdn.net", ".whatsapp.net")


class MetaCloud(Transport):
    has_choices = True
    has_files = True
    has_templates = True
    reply_window = timedelta(hours=24)

    def __init__(
        self,
        *,
        app_secret: str = "",
        verify_token: str = "",
        access_token: str = "",
        phone_number_id: str = "",
        template_language: str = "",
        base_url: str = GRAPH_URL,
        media_hosts: Sequence[str] | None = None,
        timeout: float = 30,
    ) -> None:
        self.default_business_id = http.option(phone_number_id) or None
        self._app_secret = http.option(app_secret)
        self._verify_token = http.option(verify_token)
        self._access_token = http.option(access_token)
        self._language = template_language or template_language_for(settings.LANGUAGE_CODE)
        self._base_url = http.option(base_url).rstrip("/")
        is_meta = http.origin_of(self._base_url) == http.origin_of(GRAPH_URL)
        self._media_hosts = list(media_hosts or (MEDIA_HOSTS if is_meta else ()))
        self._timeout = timeout

    def check(self) -> list[str]:
        return http.option_problems(
            self._base_url,
            self._timeout,
            app_secret=self._app_secret,
            verify_token=self._verify_token,
            access_token=self._access_token,
        )

    def check_content(self, content: Choices | Image | File | Template) -> None:
        if isinstance(content, Choices):
            meta_messages.check_choices(content)
        elif isinstance(content, Template):
            meta_messages.check_template(content)
        else:
            meta_messages.check_file(content)

    def handshake(self, request: HttpRequest) -> HttpResponse:
        token = request.GET.get("hub.verify_token", "")
        if request.GET.get("hub.mode") != "subscribe" or not is_secret(token, self._verify_token):
            return HttpResponseForbidden("The verify token is wrong.", content_type="text/plain")
        return HttpResponse(request.GET.get("hub.challenge", ""), content_type="text/plain")

    def verify(self, request: HttpRequest, body: bytes) -> bool:
        digest = hmac.new(self._app_secret.encode(), body, hashlib.sha256).hexdigest()
        given = request.headers.get("X-Hub-Signature-256", "").lower()
        return bool(self._app_secret) and is_secret(given, f"sha256={digest}")

    def parse(self, body: bytes) -> Iterable[Event]:
        return read_webhook(body)

    def redact(self, text: str) -> str:
        return hide(text, self._access_token, self._app_secret)

    async def send(self, outgoing: Outgoing) -> str:
        is_phone = outgoing.to.startswith("+")
        message: dict[str, Any] = {
            "recipient_type": "individual",
            "to" if is_phone else "recipient": outgoing.to,
            "biz_opaque_callback_data": outgoing.reference,
        }
        file = meta_messages.file_of(outgoing)
        media_id = await self._upload(outgoing.business_id, file) if file else ""
        message |= meta_messages.message_body(outgoing, media_id, self._language)
        answer = await self._post(outgoing.business_id, message)
        if not (message_id := answer.json["messages"].first["id"].text):
            raise OutcomeUnknown(Code.NO_MESSAGE_ID())
        return message_id

    async def show_typing(self, business_id: str, to: str, message_id: str) -> None:
        read = {"status": "read", "message_id": message_id, "typing_indicator": {"type": "text"}}
        await self._post(business_id, read)

    async def fetch_media(self, business_id: str, reference: Any, max_bytes: int) -> bytes:
        # The URL in the webhook lasts five minutes, so ask for a fresh one.
        if not re.fullmatch(r"\w[\w.-]{0,254}", media_id := str(reference), re.ASCII):
            raise TransportError(Code.NO_FILE_NAMED())
        about = (await self._request(f"{self._base_url}/{media_id}")).json
        if re.fullmatch(r"[0-9]{1,18}", size := about["file_size"].text) and int(size) > max_bytes:
            raise http.TooLarge
        if not self._is_trusted_url(url := about["url"].text):
            raise TransportError(Code.FOREIGN_FILE())
        return (await self._request(url, max_bytes=max_bytes)).body

    def _is_trusted_url(self, url: str) -> bool:
        if (origin := http.origin_of(url)) is None:
            return False
        is_media_host = origin[0] == "https" and validate_host(origin[1], self._media_hosts)
        return is_media_host or origin == http.origin_of(self._base_url)

    async def _upload(self, business_id: str, file: Image | File) -> str:
        url = f"{self._base_url}/{quote(business_id, safe='')}/media"
        form: Any = {"messaging_product": "whatsapp", "type": file.content_type, "file": file}
        try:
            media_id = (await self._request(url, form=form)).json["id"].text
        except OutcomeUnknown as error:  # The contact got nothing, so it is safe to repeat.
            raise TransportError(text_of(error), code=error.code, transient=True) from None
        if not media_id:
            raise TransportError(Code.NO_MESSAGE_ID(), transient=True)
        return media_id

    async def _post(self, business_id: str, message: dict[str, Any]) -> http.Answer:
        url = f"{self._base_url}/{quote(business_id, safe='')}/messages"
        return await self._request(url, json={"messaging_product": "whatsapp", **message})

    async def _request(self, url: str, **options: Any) -> http.Answer:
        headers = {"Authorization": f"Bearer {self._access_token}"}
        answer = await http.request(url, headers, self._timeout, **options)
        if answer.is_success:
            return answer
        # The code decides, not the status: throttling comes as a 400.
        raise (
            read_error(error) if (error := answer.json["error"])["code"].text else answer.as_error()
        )
