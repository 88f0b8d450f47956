"""A site's own webhook endpoint on the loopback interface. It verifies with the real library."""

import base64
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

SECRET = "whsec_" + base64.b64encode(b"a key of 32 bytes, for the tests").decode()


class Receiver(ThreadingHTTPServer):
    """`faults` answer the next requests, each a status or a (status, headers)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.secret = SECRET
        self.faults = deque()
        self.ids, self.paths, self.accepted = [], [], []

    def destination(self, **keys):
        return {"URL": self.url, "SECRET": SECRET, "GATHER_SECONDS": 0} | keys

    @property
    def types(self):
        return [each["type"] for each in self.accepted]

    def items(self, kind):
        return [item for e in self.accepted if e["type"] == kind for item in e["data"]["items"]]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        server.ids.append(self.headers["webhook-id"])
        server.paths.append(self.path)
        try:
            payload = Webhook(server.secret).verify(body, dict(self.headers))
        except WebhookVerificationError:
            return self._answer(401)
        if server.faults:
            fault = server.faults.popleft()
            return self._answer(*fault) if isinstance(fault, tuple) else self._answer(fault)
        server.accepted.append(payload)
        return self._answer(204)

    def _answer(self, status, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *args):
        pass
