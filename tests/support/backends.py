"""Model servers of each format and vendor, with the settings that reach them."""

import base64
import itertools
from contextlib import ExitStack

from django.utils.module_loading import import_string

from .model_server import ModelServer

#: One grey pixel.
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"

_model_numbers = itertools.count(1)


class Backend(ModelServer):
    """A server, and a provider's settings for it. `api` is "messages", or OpenAIProvider's."""

    def __init__(self, vendor="", api="auto"):
        super().__init__(vendor=vendor)
        self.api = "messages" if vendor.startswith("claude") else api
        # What a provider learnt in one test must not reach another that gets the same port.
        self.model = f"model-{next(_model_numbers)}"
        self._thinking = (
            {"type": "enabled", "budget_tokens": 1024}
            if vendor == "claude-older"
            else {"type": "adaptive"}
        )

    def provider_settings(self, **options):
        if self.api == "messages":
            name, own = "AnthropicProvider", {"thinking": self._thinking}
        else:
            name, own = "OpenAIProvider", {} if self.api == "auto" else {"api": self.api}
        options = {"model": self.model, "api_key": "test-key"} | own | options
        return super().provider_settings(**options) | {"BACKEND": f"thena_django.providers.{name}"}

    def provider(self, **options):
        settings = self.provider_settings(**options)
        return import_string(settings["BACKEND"])(**settings["OPTIONS"])

    @property
    def heard(self):
        """The transcript of the last request that was accepted, without the system message."""
        return [each for each in self.accepted[-1].transcript if each[0] != "system"]


class Backends(ExitStack):
    """Starts servers when called, and fails at the end if any had an invalid request."""

    def __call__(self, vendor="", api="auto"):
        server = self.enter_context(Backend(vendor, api))
        self.callback(_had_no_invalid_request, server)
        return server


def _had_no_invalid_request(server):
    assert not server.invalid_requests, [problems for _, problems in server.invalid_requests]
