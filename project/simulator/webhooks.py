"""What Meta would post to the site, signed as Meta signs it, and sent over HTTP."""

import hashlib
import hmac
import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from typing import Any

from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from ..clinic.whatsapp import SIMULATED
from .contacts import Persona
from .models import Bubble
from .service import HOST, PHONE_NUMBER_ID, app_secret


class NotAccepted(Exception):
    """The site's webhook did not answer 200."""


@dataclass(frozen=True)
class Webhook:
    #: The site's own.
    port: int
    contact: Persona

    def post_message(self, bubble: Bubble, content: dict[str, Any]) -> None:
        card = {"profile": {"name": self.contact.name}} | self._ids("wa_id", "user_id")
        message = self._item(bubble) | self._ids("from", "from_user_id") | content
        self._post(contacts=[card], messages=[message])

    def post_read(self, bubbles: list[Bubble]) -> None:
        recipient = self._ids("recipient_id", "recipient_user_id")
        statuses = [
            self._item(bubble)
            | recipient
            | {"status": status, "biz_opaque_callback_data": bubble.reference}
            for bubble in bubbles
            for status in ("delivered", "read")
        ]
        self._post(statuses=statuses)

    def _item(self, bubble: Bubble) -> dict[str, Any]:
        return {"id": bubble.message_id, "timestamp": str(int(timezone.now().timestamp()))}

    def _ids(self, phone_key: str, user_key: str) -> dict[str, Any]:
        ids = {phone_key: self.contact.phone.removeprefix("+"), user_key: self.contact.user_id}
        return {key: value for key, value in ids.items() if value}

    def _post(self, **items: object) -> None:
        value = {"messaging_product": "whatsapp", "metadata": {"phone_number_id": PHONE_NUMBER_ID}}
        entry = {"id": "1", "changes": [{"field": "messages", "value": value | items}]}
        body = json.dumps({"object": "whatsapp_business_account", "entry": [entry]}).encode()
        signature = hmac.new(app_secret().encode(), body, hashlib.sha256).hexdigest()
        headers = {"Content-Type": "application/json", "X-Hub-Signature-256": f"sha256={signature}"}
        path = reverse("thena_django:webhook", args=[SIMULATED])
        try:
            with closing(HTTPConnection(HOST, self.port, timeout=30)) as site:
                site.request("POST", path, body, headers)
                outcome: object = site.getresponse().status
        except (OSError, HTTPException) as error:
            outcome = type(error).__name__
        if outcome != 200:
            raise NotAccepted(_("The site's webhook did not take it (%s).") % outcome)
