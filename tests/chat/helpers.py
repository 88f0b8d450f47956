from copy import deepcopy

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from thena_django import Identity

ROOT = "/thena/chat/"
SUPPORT = {"WORKFLOW": "api.chat", "IDENTIFY": "tests.chat.helpers.by_cookies"}
PNG = b"\x89PNG\r\n\x1a\n" + b"x" * 100


def photo(content=PNG):
    return SimpleUploadedFile("photo.png", content, "image/png")


def by_cookies(request):
    """A site's function. A real one would not trust a cookie; a test sets it to play the site."""
    given = {name: request.COOKIES.get(name, "") for name in ("tenant", "phone_number", "id")}
    return None if "banned" in request.COOKIES else Identity(**given)


class Guest(Client):
    """One browser."""

    def __init__(self, chat="support", address="127.0.0.1", **cookies):
        super().__init__(REMOTE_ADDR=address)
        self.root = f"{ROOT}{chat}/"
        self.cookies.load(cookies)

    def send(self, text="Hello", headers=None, **fields):
        return self.post(self.root + "messages", {"text": text, **fields}, headers=headers)

    def say(self, text="Hello", **fields):
        response = self.send(text, **fields)
        assert response.status_code == 202, response.content
        return response.json()["run_id"]

    def transcript(self, **query):
        response = self.get(self.root + "transcript", query)
        assert response.status_code == 200, response.content
        return response.json()

    def sees(self):
        return [(item["by"], item.get("text", "")) for item in self.transcript()["items"]]

    def texts(self):
        return [text for _, text in self.sees()]

    def twin(self):
        """Whoever has a copy of this browser's cookies as they are now."""
        (other := Guest()).cookies = deepcopy(self.cookies)
        other.root = self.root
        return other

    def rate(self, run_id, **fields):
        return self.post(f"{self.root}runs/{run_id}/rating", fields)

    def stop(self, run_id):
        return self.post(f"{self.root}runs/{run_id}/stop")
