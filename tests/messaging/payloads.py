"""Webhook bodies in the shapes that the services document."""

import hashlib
import hmac
import itertools
import json
import time

from .stand_ins import API_KEY, APP_SECRET, INSTANCE, NUMBER, WEBHOOK_SECRET

ANA, ANA_ID, ANA_LID = "5521987650001", "BR.7001", "88000000000001@lid"
BIA, BIA_ID = "5521987650002", "BR.7002"
_ids = itertools.count(1)


def _without_gaps(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def item(kind, content, phone=ANA, user=ANA_ID, at=None, **more):
    base = {"id": f"wamid.in{next(_ids)}", "timestamp": str(at or int(time.time())), "type": kind}
    return base | {kind: content} | _without_gaps(**{"from": phone, "from_user_id": user}) | more


def text(body, **who):
    return item("text", {"body": body}, **who)


def echo(body, to=ANA, user=ANA_ID):
    return text(body, phone="15550100000", user=None, to=to, to_user_id=user)


def status(message_id, state, code=None, **more):
    errors = code and [{"code": code, "title": "Refused", "error_data": {"details": "In detail."}}]
    return _without_gaps(id=message_id, status=state, recipient_id=ANA, errors=errors, **more)


def change(*items, number=NUMBER, key="messages", name="Ana"):
    cards = [
        _without_gaps(wa_id=each.get("from"), user_id=each.get("from_user_id"))
        | {"profile": {"name": "Bia" if each.get("from") == BIA else name}}
        for each in reversed(items)
        if isinstance(each, dict) and key == "messages"
    ]
    value = {"metadata": {"phone_number_id": number}, "contacts": cards, key: list(items)}
    field = "smb_message_echoes" if key == "message_echoes" else "messages"
    return {"field": field, "value": {"messaging_product": "whatsapp"} | value}


def batch(*entries):
    listed = [{"id": "900", "changes": changes} for changes in entries]
    return {"object": "whatsapp_business_account", "entry": listed}


def meta(*items, **options):
    return batch([change(*items, **options)])


def event(name, data):
    return {"event": name, "instance": INSTANCE, "data": data, "apikey": API_KEY, "sender": "1@s"}


def upsert(message, jid=f"{ANA}@s.whatsapp.net", alt=ANA_LID, from_me=False, id=None, **more):
    key = _without_gaps(remoteJid=jid, remoteJidAlt=alt, fromMe=from_me, id=id or f"3A{next(_ids)}")
    content = {"conversation": message} if isinstance(message, str) else message
    data = {"key": key, "pushName": "Ana", "messageTimestamp": int(time.time())}
    return event(
        "messages.upsert", data | {"message": {"messageContextInfo": {"v": 2}} | content} | more
    )


def encode(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def credentials(body):
    """The headers with which either service would vouch for these bytes."""
    digest = hmac.new(APP_SECRET.encode(), body, hashlib.sha256).hexdigest()
    return {"X-Hub-Signature-256": f"sha256={digest}", "X-Webhook-Secret": WEBHOOK_SECRET}
