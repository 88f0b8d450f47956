"""Serves the stand-in on a loopback port of its own, and points the real transport at it.

So it works whichever port the site has, and in a separate worker too.
"""

import json
import os
import secrets
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from typing import Any

from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.db import connections
from django.http.multipartparser import MultiPartParser
from django.utils.crypto import constant_time_compare, salted_hmac

from thena_django.messaging import MetaCloud

from . import graph

HOST = "127.0.0.1"
PHONE_NUMBER_ID = "100000000000000"
VOICE_NOTE_ID = "voice-note"
_ACCESS_TOKEN = secrets.token_hex(16)


class SimulatedCloud(MetaCloud):
    """`MetaCloud` as it is, with the stand-in's address and credentials."""

    def __init__(self) -> None:
        super().__init__(
            base_url=_serve(),
            access_token=_ACCESS_TOKEN,
            app_secret=app_secret(),
            verify_token=secrets.token_hex(16),
            phone_number_id=PHONE_NUMBER_ID,
        )


def app_secret() -> str:
    return salted_hmac(__name__, "app secret", algorithm="sha256").hexdigest()


@cache
def _serve() -> str:
    # The transport obeys HTTP_PROXY, which would take these requests off the machine.
    if (direct := os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")) != "*":
        os.environ["no_proxy"] = f"{direct},{HOST}".lstrip(",")
    server = ThreadingHTTPServer((HOST, 0), _Handler)
    threading.Thread(target=server.serve_forever, name="whatsapp-stand-in", daemon=True).start()
    return f"http://{HOST}:{server.server_port}"


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_GET(self) -> None:
        try:
            self._answer(200, self._route())
        except graph.Refusal as refusal:
            code, text = refusal.args
            self._answer(400, {"error": {"code": code, "message": text}})
        except (ValueError, LookupError, TypeError, AttributeError):
            self._answer(400, {"error": {"code": 100, "message": "The request is malformed."}})
        finally:
            connections.close_all()

    do_POST = do_GET

    def _route(self) -> dict[str, Any] | bytes:
        token = self.headers.get("Authorization", "")
        if not constant_time_compare(token, f"Bearer {_ACCESS_TOKEN}"):
            raise graph.Refusal(190, "The access token is wrong.")
        if self.command == "POST" and self.path == f"/{PHONE_NUMBER_ID}/messages":
            body = self.rfile.read(int(self.headers["Content-Length"]))
            return graph.post_message(json.loads(body))
        if self.command == "POST" and self.path == f"/{PHONE_NUMBER_ID}/media":
            meta = {
                f"CONTENT_{n.upper()}": self.headers[f"Content-{n}"] for n in ("Type", "Length")
            }
            body = self.rfile.read(int(meta["CONTENT_LENGTH"]))
            parser = MultiPartParser(meta, BytesIO(body), [TemporaryFileUploadHandler()])
            with parser.parse()[1]["file"] as file:  # type: ignore[union-attr]
                return graph.post_media(file)
        if self.path == f"/{VOICE_NOTE_ID}":
            return {"url": f"http://{self.headers['Host']}/files/{VOICE_NOTE_ID}"}
        if self.path == f"/files/{VOICE_NOTE_ID}":
            return graph.voice_note()
        raise graph.Refusal(100, "The simulator has no such number or file.")

    def _answer(self, status: int, content: dict[str, Any] | bytes) -> None:
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "audio/wav" if body is content else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: Any) -> None:
        """The outbox records every outcome."""
