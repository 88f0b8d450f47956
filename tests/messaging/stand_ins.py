"""Meta's Cloud API and Evolution on the loopback interface, with their limits and their errors."""

import asyncio
import base64
import itertools
import re
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from aiohttp import web

ACCESS_TOKEN, APP_SECRET, VERIFY_TOKEN = "access-7c1d9e", "app-secret-41b0", "verify-52aa"
API_KEY, WEBHOOK_SECRET, INSTANCE = "instance-key-90f3", "hook-secret-66e1", "front desk"
NUMBER, OTHER_NUMBER = "700000000000001", "700000000000002"
_ids = itertools.count(1)


@dataclass
class Sent:
    id: str
    to: str
    text: str
    body: dict[str, Any]
    business_id: str = ""


class StandIn:
    """`faults` answer the next sends: a (status, body), or a name from `_misbehave`."""

    def __init__(self):
        self.sent: list[Sent] = []
        self.typing: list[dict[str, Any]] = []
        self.paths: list[str] = []
        self.files: dict[str, bytes] = {}
        self.faults: deque[Any] = deque()
        self.transcripts: deque[Any] = deque()
        self.uploads: list[dict[str, Any]] = []
        self.release = threading.Event()

    @property
    def texts(self):
        return [each.text for each in self.sent]

    def __enter__(self):
        is_up = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(is_up)), daemon=True)
        self._thread.start()
        assert is_up.wait(20)
        return self

    def __exit__(self, *error):
        self.release.set()
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(20)

    async def _serve(self, is_up):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()

        @web.middleware
        async def guard(request, handler):
            self.paths.append(request.path)
            is_open = request.path.startswith("/speech")
            return (None if is_open else self._refusal(request)) or await handler(request)

        app = web.Application(middlewares=[guard], client_max_size=64 << 20)
        app.add_routes(
            [web.post("/speech/audio/transcriptions", self._transcribe), *self._routes()]
        )
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        is_up.set()
        await self._closing.wait()
        await runner.cleanup()

    async def _accept(self, request, sent, answer, status=200):
        fault = self.faults.popleft() if self.faults else None
        if isinstance(fault, tuple):
            return web.json_response(fault[1], status=fault[0])
        self.sent.append(sent)
        await self._misbehave(request, fault)
        return web.json_response(answer, status=status)

    async def _misbehave(self, request, fault):
        """The message has gone; only the answer suffers."""
        if fault == "hang up":
            request.transport.close()
        while fault == "hold" and not self.release.is_set():
            await asyncio.sleep(0.01)

    async def _transcribe(self, request):
        form = await request.post()
        self.uploads.append(
            {**form, "name": form["file"].filename, "file": form["file"].file.read()}
        )
        said = self.transcripts.popleft()
        if isinstance(said, int):
            return web.json_response({"error": {"message": "No."}}, status=said)
        return web.json_response({"text": said})


def meta_error(code, message="Refused", status=400):
    return status, {"error": {"code": code, "message": message, "fbtrace_id": "A1"}}


def _refuse(code, message, status=400):
    return web.json_response(meta_error(code, message)[1], status=status)


def _is_fit_offer(offer):
    action = offer["action"]
    if offer["type"] == "list":
        options, most, longest = action["sections"][0]["rows"], 10, 24
    else:
        options, most, longest = [each["reply"] for each in action["buttons"]], 3, 20
    return (
        0 < len(offer["body"]["text"]) <= 1024
        and 0 < len({each["id"] for each in options}) == len(options) <= most
        and all(0 < len(each["title"]) <= longest for each in options)
        and all(0 < len(each.get("description", "-")) <= 72 for each in options)
        and 0 < len(action.get("button", "-")) <= 20
    )


class Meta(StandIn):
    def __init__(self):
        super().__init__()
        #: Overrides what is said about a file.
        self.about_file = {}
        self.templates = {"reminder": 2}
        #: Statuses that answer the next uploads.
        self.upload_faults = deque()

    def inbox(self, **options):
        return {
            "BACKEND": "thena_django.messaging.MetaCloud",
            "OPTIONS": {
                "app_secret": APP_SECRET,
                "verify_token": VERIFY_TOKEN,
                "access_token": ACCESS_TOKEN,
                "phone_number_id": NUMBER,
                "base_url": f"{self.url}/v26.0",
            }
            | options,
        }

    def _routes(self):
        return [
            web.post("/v26.0/{number}/messages", self._message),
            web.post("/v26.0/{number}/media", self._upload),
            web.get("/v26.0/{id}", self._about),
            web.get("/files/{id}", self._file),
            web.get("/elsewhere", self._redirect),
        ]

    def _refusal(self, request):
        if request.headers.get("Authorization") != f"Bearer {ACCESS_TOKEN}":
            return _refuse(190, f"Malformed access token {request.headers['Authorization']}", 401)
        return None

    async def _message(self, request):
        body = await request.json()
        if body.get("status") == "read":
            self.typing.append(body)
            return web.json_response({"success": True})
        if refusal := self._invalid(body):
            return refusal
        text, to = body.get("text", {}).get("body", ""), body.get("to") or body["recipient"]
        sent = Sent(f"wamid.out{next(_ids)}", to, text, body, request.match_info["number"])
        return await self._accept(request, sent, {"messages": [{"id": sent.id}]})

    def _invalid(self, body):
        is_phone = re.fullmatch(r"\+?\d+", body.get("to", ""))
        is_user = "to" not in body and re.fullmatch(r"[A-Z]{2}\.\w+", body.get("recipient", ""))
        if body.get("messaging_product") != "whatsapp" or not (is_phone or is_user):
            return _refuse(100, "Invalid parameter")
        if body["type"] == "text":
            length = len(body["text"]["body"].strip().encode("utf-16-le")) // 2
            return None if 0 < length <= 4096 else _refuse(100, "Param text['body'] is invalid")
        if body["type"] == "interactive":
            return None if _is_fit_offer(body["interactive"]) else _refuse(131009, "Bad offer")
        if body["type"] != "template":
            media = body[body["type"]]
            is_fit = media["id"] in self.files and len(media.get("caption", "")) <= 1024
            return None if is_fit else _refuse(100, "Param is not a valid media attachment")
        template = body["template"]
        parts = [part for part in template.get("components", []) if part["type"] == "body"]
        given = [p["text"] for part in parts for p in part["parameters"]]
        if template["name"] not in self.templates:
            return _refuse(132001, "Template name does not exist in the translation", 404)
        if len(given) != self.templates[template["name"]]:
            return _refuse(132000, "Number of parameters does not match")
        return (
            _refuse(132018, "Bad parameter") if re.search(r"\n|\t| {5}", "|".join(given)) else None
        )

    async def _upload(self, request):
        form = await request.post()
        if self.upload_faults:
            return web.Response(status=self.upload_faults.popleft())
        if form["messaging_product"] != "whatsapp" or form["file"].content_type != form["type"]:
            return _refuse(100, "Param file must be a file with one of the following types")
        self.files[media_id := f"media{next(_ids)}"] = form["file"].file.read()
        return web.json_response({"id": media_id})

    async def _about(self, request):
        if (name := request.match_info["id"]) not in self.files:
            return _refuse(100, "Unsupported get request")
        about = {"url": f"{self.url}/files/{name}", "file_size": len(self.files[name])}
        return web.json_response(about | self.about_file)

    async def _file(self, request):
        if self.faults:
            await self._misbehave(request, self.faults.popleft())
        return web.Response(body=self.files[request.match_info["id"]])

    async def _redirect(self, request):
        raise web.HTTPFound(request.query["to"])


def evolution_error(status, *messages):
    return status, {"status": status, "error": "Refused", "response": {"message": list(messages)}}


class Evolution(StandIn):
    def __init__(self):
        super().__init__()
        #: The keys of the messages that the server has stored.
        self.stored_keys = []

    def inbox(self, **options):
        return {
            "BACKEND": "thena_django.messaging.Evolution",
            "OPTIONS": {
                "base_url": self.url,
                "instance": INSTANCE,
                "api_key": API_KEY,
                "webhook_secret": WEBHOOK_SECRET,
            }
            | options,
        }

    def _routes(self):
        return [
            web.post("/message/sendText/{instance}", self._text),
            web.post("/message/sendMedia/{instance}", self._file),
            web.post("/chat/findMessages/{instance}", self._find),
            web.post("/chat/sendPresence/{instance}", self._presence),
            web.post("/chat/getBase64FromMediaMessage/{instance}", self._media),
        ]

    def _refusal(self, request):
        if request.headers.get("apikey") != API_KEY:
            return web.json_response(evolution_error(401, "Unauthorized")[1], status=401)
        return None

    async def _text(self, request):
        body = await request.json()
        is_known = re.fullmatch(r"\d+(@s\.whatsapp\.net|@lid)?", body["number"])
        if not (is_known and body["text"].strip()):
            return web.json_response(evolution_error(400, {"exists": False})[1], status=400)
        sent = Sent(f"3EB0OUT{next(_ids)}", body["number"], body["text"], body)
        answer = {"key": {"id": sent.id, "fromMe": True}, "messageTimestamp": int(time.time())}
        return await self._accept(request, sent, answer, 201)

    async def _file(self, request):
        body = await request.json()
        if body["mediatype"] == "document" and not body.get("fileName"):
            refusal = evolution_error(400, "For base64 the file name must be informed.")
            return web.json_response(refusal[1], status=400)
        sent = Sent(f"3EB0OUT{next(_ids)}", body["number"], body["caption"], body)
        self.files[sent.id] = base64.b64decode(body["media"], validate=True)
        answer = {"key": {"id": sent.id, "fromMe": True}, "message": {"base64": body["media"]}}
        return await self._accept(request, sent, answer, 201)

    async def _find(self, request):
        wanted = (await request.json())["where"]["key"]["id"]
        records = [{"key": key} for key in self.stored_keys if key["id"] == wanted]
        return web.json_response({"messages": {"total": len(records), "records": records}})

    async def _presence(self, request):
        self.typing.append(await request.json())
        return web.json_response({"presence": "composing"}, status=201)

    async def _media(self, request):
        message = (await request.json())["message"]
        if "message" not in message or (file := self.files.get(message["key"]["id"])) is None:
            return web.json_response(evolution_error(400, "Message not found")[1], status=400)
        return web.json_response({"base64": base64.b64encode(file).decode()}, status=201)
