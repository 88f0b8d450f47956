"""Evolution API v2, in its Baileys mode."""

import base64
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from django.http import HttpRequest

from ...engine.messages import File, Image
from ...engine.support.secrets import MASK
from ...engine.support.values import to_text
from ...engine.wording import Code
from .. import http
from ..base import OutcomeUnknown, Outgoing, Transport, TransportError, hide, is_secret
from ..events import Contact, Event, Incoming
from .evolution_webhook import read_contact, read_webhook

TYPING_MILLISECONDS = 3000
#: An image is encoded anew, and may grow.
MAX_ECHO_BYTES = 16 * 1024 * 1024
_KEY_IN_A_BODY = re.compile(r'(apikey\\*"\s*:\s*\\*")[^"\\]*', re.IGNORECASE)


class Evolution(Transport):
    # No choices: WhatsApp does not promise to show an unofficial client's buttons and lists, and
    # nothing reports it when it does not.
    has_files = True

    def __init__(
        self,
        *,
        base_url: str = "",
        instance: str = "",
        api_key: str = "",
        webhook_secret: str = "",
        timeout: float = 30,
    ) -> None:
        self._base_url = http.option(base_url).rstrip("/")
        self._instance = http.option(instance)
        self._api_key = http.option(api_key)
        self._webhook_secret = http.option(webhook_secret)
        self._timeout = timeout

    def check(self) -> list[str]:
        return http.option_problems(
            self._base_url,
            self._timeout,
            webhook_secret=self._webhook_secret,
            instance=self._instance,
            api_key=self._api_key,
        )

    def verify(self, request: HttpRequest, body: bytes) -> bool:
        return is_secret(request.headers.get("X-Webhook-Secret", ""), self._webhook_secret)

    def parse(self, body: bytes) -> Iterable[Event]:
        return read_webhook(body, self._instance)

    def redact(self, text: str) -> str:
        return hide(_KEY_IN_A_BODY.sub(rf"\1{MASK}", text), self._api_key, self._webhook_secret)

    async def identify(self, incoming: Incoming) -> Contact:
        # The server stores a message before it writes the phone over the user id.
        query = {"where": {"key": {"id": incoming.id}}, "offset": 5}
        answer = await self._post("chat/findMessages", query)
        for record in answer.json["messages"]["records"].items:
            stored = read_contact(record["key"])
            is_same = record["key"]["id"].text == incoming.id
            if is_same and stored.user_id and stored.phone_number == incoming.contact.phone_number:
                return replace(incoming.contact, user_id=stored.user_id)
        return incoming.contact

    async def send(self, outgoing: Outgoing) -> str:
        # The answer repeats the message and, if the webhook has `base64` on, its file.
        size = len(outgoing.file.content) if outgoing.file else 0
        options = {"max_bytes": 2 * size + MAX_ECHO_BYTES}
        if outgoing.file:
            path, message = "message/sendMedia", _media(outgoing.file, outgoing.text)
        else:
            path, message = "message/sendText", {"text": outgoing.text, "linkPreview": False}
        answer = await self._post(path, {"number": _number(outgoing.to)} | message, **options)
        if not (message_id := answer.json["key"]["id"].text):
            raise OutcomeUnknown(Code.NO_MESSAGE_ID())
        return message_id

    async def show_typing(self, business_id: str, to: str, message_id: str) -> None:
        presence = {"number": _number(to), "presence": "composing", "delay": TYPING_MILLISECONDS}
        await self._post("chat/sendPresence", presence)

    async def fetch_media(self, business_id: str, reference: Any, max_bytes: int) -> bytes:
        # The URL in the message is WhatsApp's, and encrypted; only the server can read it.
        if not (encoded := reference.get("base64")):
            answer = await self._post(
                "chat/getBase64FromMediaMessage",
                {"message": reference},
                max_bytes=max_bytes * 4 // 3 + http.MAX_ANSWER_BYTES,
            )
            encoded = answer.json["base64"].text
        try:
            content = base64.b64decode(encoded)
        except ValueError:
            content = b""
        if not content:
            raise TransportError(Code.NO_FILE_SENT())
        if len(content) > max_bytes:
            raise http.TooLarge
        return content

    async def _post(self, path: str, message: Any, **options: Any) -> http.Answer:
        url = f"{self._base_url}/{path}/{quote(self._instance, safe='')}"
        headers = {"apikey": self._api_key}
        answer = await http.request(url, headers, self._timeout, json=message, **options)
        if answer.is_success:
            return answer
        said = answer.json["response"]["message"] or answer.json["error"]
        text = to_text(said.value) if said else ""
        if "Connection Closed" in text:  # The phone is disconnected, so nothing went.
            raise TransportError(text, code=str(answer.status), transient=True)
        raise answer.as_error(text)


def _media(file: Image | File, caption: str) -> dict[str, Any]:
    return {
        "mediatype": "image" if isinstance(file, Image) else "document",
        "mimetype": file.content_type,
        "fileName": file.name,
        "caption": caption,
        "media": base64.b64encode(file.content).decode(),
    }


def _number(to: str) -> str:
    """Return an address as the server takes it.

    It keeps a JID as it is, and looks up bare digits under each of their spellings.
    """
    return to.removeprefix("+")
