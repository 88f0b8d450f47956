"""A member of staff at a live site, who follows only what its pages offer."""

import html
import re
from urllib.parse import urljoin

import requests

from tests.support.waiting import PATIENCE, eventually


class Visitor:
    def __init__(self, admin_url, username, password):
        self.admin_url = admin_url
        self.session = requests.Session()
        self.session.trust_env = False
        login = self.get(admin_url)
        self.post(login.url, username=username, password=password)
        assert "sessionid" in self.session.cookies

    def get(self, url):
        return _checked(self.session.get(urljoin(self.admin_url, url), timeout=PATIENCE))

    def post(self, url, **form):
        form["csrfmiddlewaretoken"] = self.session.cookies["csrftoken"]
        return _checked(self.session.post(urljoin(self.admin_url, url), form, timeout=PATIENCE))

    def chat(self, workflow, message, **contact):
        """Start a chat in the playground, and return its address."""
        (playground,) = set(addresses(self.get(self.admin_url), "href", "/playground/$"))
        page = self.post(playground, workflow=workflow, message=message, **contact)
        assert page.history, "The playground refused the form."
        return page.url

    def sees(self, url, text):
        eventually(lambda: text in self.get(url).text)

    def press(self, url, verb):
        """Wait for the page to offer that button, and press it."""
        found = eventually(lambda: addresses(self.get(url), "formaction", f"/{verb}/$"))
        self.post(found[0], next=urljoin(self.admin_url, url))


def addresses(page, attribute, pattern=""):
    values = re.findall(rf'\b{attribute}="([^"]*)"', page.text)
    return [html.unescape(value) for value in values if re.search(pattern, value)]


def _checked(response):
    assert response.status_code == 200, f"{response.url}: {response.status_code}"
    return response
