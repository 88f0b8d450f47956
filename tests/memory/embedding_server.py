"""An OpenAI-compatible `/embeddings` on loopback, whose vectors know a few topics."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOPICS = [("car", "parking"), ("price", "costs"), ("morning", "early"), ("dog", "pets")]


class EmbeddingServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        self.client_ports = set()
        #: (status, body) to send in place of vectors.
        self.failure = None
        self.padding = 0
        self.on_request = lambda: None

    def settings(self, **options):
        base_url = f"http://127.0.0.1:{self.server_port}/v1"
        return {"OPTIONS": {"model": "small", "base_url": base_url, "max_retries": 0} | options}

    @property
    def texts(self):
        return [text for request in self.requests for text in request["input"]]

    def answer(self, texts):
        data = [
            {
                "index": index,
                "embedding": [3 * any(w in text.lower() for w in topic) for topic in TOPICS]
                + [0] * self.padding,
            }
            for index, text in enumerate(texts)
        ]
        return self.failure or (200, {"data": data[::-1]})  # The order is the server's choice.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that timed out has hung up, which is what its test wants."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        seen = {"path": self.path, "authorization": self.headers["authorization"]}
        self.server.requests.append(request | seen)
        self.server.client_ports.add(self.client_address[1])
        self.server.on_request()
        status, body = self.server.answer(request["input"])
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass
