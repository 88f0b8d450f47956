"""Stand-ins for the two clients, for tests that need no Node. They keep the same state."""

import base64
import json
from itertools import count

from tests.chat.helpers import Guest
from thena_django.testing import run_queued, scripted


def data_url(content):
    return f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"


def events_of(response):
    assert response.status_code == 200, response.content
    assert response["Content-Type"] == "text/event-stream"
    lines = response.getvalue().decode().split("\n")
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


class FrontEnd(Guest):
    _ids = count()

    def ask(self, text="Hello", *, id=None, files=(), before=(), headers=None, **fields):
        message = {"id": id or f"client-{next(self._ids)}", "role": "user"}
        messages = [*before, message | self.content_of(text, files)]
        return self.post_json({"messages": messages, **fields}, headers)

    def post_json(self, body, headers=None):
        body = self.fields | body if isinstance(body, dict) else body
        return self.post(self.root + self.route, body, "application/json", headers=headers)

    def turn(self, *answers, text="Hello", **options):
        """Ask, let the model answer, and return the stream's events."""
        response = self.ask(text, **options)
        with scripted(*answers):
            run_queued()
        return events_of(response)


class AgUi(FrontEnd):
    route, fields = "ag-ui", {"threadId": "thread", "runId": "run"}

    def content_of(self, text, files):
        sources = [{"type": "url", "value": url} for url in files]
        parts = [{"type": "image", "source": s, "metadata": {"filename": "a.png"}} for s in sources]
        return {"content": [*parts, {"type": "text", "text": text}] if files else text}

    def messages(self):
        return events_of(self.post_json({"messages": []}))[1]["messages"]

    def history(self):
        return [(each["role"], each["content"]) for each in self.messages()]

    @staticmethod
    def read(events):
        """Return the texts after the last of the user's, and then any error."""
        texts = {}
        for event in events:
            if event["type"] == "MESSAGES_SNAPSHOT":
                texts = {}
                for each in event["messages"]:
                    texts = {} if each["role"] == "user" else texts | {each["id"]: each["content"]}
            elif event["type"] == "TEXT_MESSAGE_CONTENT":
                texts[event["messageId"]] = texts.get(event["messageId"], "") + event["delta"]
        errors = [f"error: {each['message']}" for each in events if each["type"] == "RUN_ERROR"]
        return [*filter(None, texts.values()), *errors]


class AiSdk(FrontEnd):
    route, fields = "ai-sdk", {"id": "chat"}

    def content_of(self, text, files):
        parts = [{"type": "file", "url": url, "filename": "a.png"} for url in files]
        return {"parts": [*parts, {"type": "text", "text": text}]}

    def messages(self):
        return self.get(f"{self.root}ai-sdk/messages").json()["messages"]

    def history(self):
        parts = [(each["role"], part) for each in self.messages() for part in each["parts"]]
        return [(role, part["text"]) for role, part in parts if part["type"] == "text"]

    @staticmethod
    def read(events):
        texts = {}
        for event in events:
            if event["type"] == "reset-step":
                texts = {}
            elif event["type"] == "text-delta":
                texts[event["id"]] = texts.get(event["id"], "") + event["delta"]
        errors = [f"error: {each['errorText']}" for each in events if each["type"] == "error"]
        return [*texts.values(), *errors]
