from django.test import Client

from thena_django import Identity

ROOT = "/thena/chat/"
SUPPORT = {"WORKFLOW": "api.chat", "IDENTIFY": "tests.chat.helpers.by_cookies"}
PNG = b"\x89PNG\r\n\x1a\n" + b"x" * 100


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

    def stop(self, run_id):
        return self.post(f"{self.root}runs/{run_id}/stop")
