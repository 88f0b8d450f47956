from html.parser import HTMLParser

from tests.admin.helpers import ADMIN, executed
from thena_django.models import Replay
from thena_django.testing import run_queued, scripted

NEW = f"{ADMIN}/replay/add/"


class _Form(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self._open, self._is_in_form = {}, None, None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form" and self._is_in_form is None and "thena-stack" in given.get("class", ""):
            self._is_in_form = True
        if not self._is_in_form:
            return
        if tag == "input" and (given["type"] not in ("radio", "checkbox") or "checked" in given):
            value = given.get("value", "on" if given["type"] == "checkbox" else "")
            self.values.setdefault(given["name"], []).append(value)
        elif tag in ("select", "textarea"):
            self._open, self.values[given["name"]] = given["name"], [""]
        elif tag == "option" and "selected" in given:
            self.values[self._open] = [given["value"]]

    def handle_data(self, text):
        if self._open and self.lasttag == "textarea":
            self.values[self._open] = [text.removeprefix("\n")]

    def handle_endtag(self, tag):
        self._is_in_form = False if tag == "form" and self._is_in_form else self._is_in_form
        self._open = None if tag in ("select", "textarea") else self._open


def filled(response):
    """What a browser would send of the page's form."""
    (form := _Form()).feed(response.text)
    return form.values


def asked(message, *answers, **options):
    return executed(*answers, message=message, workflow="diary", **options)


def estimated(client, query="", **choices):
    return client.post(NEW, filled(client.get(NEW + query)) | choices)


def replayed(client, model, query="", **choices):
    """Start a replay as staff do, and have `model`, a function of the request, answer it."""
    with scripted(default=model):
        assert client.post(NEW, filled(estimated(client, query, **choices))).status_code == 302
        run_queued()
    return Replay.objects.latest("pk")


def replay_url(replay, view="change"):
    return f"{ADMIN}/replay/{replay.pk}/{view}/"
