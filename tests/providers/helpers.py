from thena_django import ChatMessage, ChatRequest, ToolSpec
from thena_django.providers import OpenAIProvider

KEY = "opaque-credential-123"
BOOK = ToolSpec("book", "Book a slot.", {"type": "object", "properties": {}})
HELLO = ChatRequest((ChatMessage("user", "Hello"),))


class Sink:
    def __init__(self):
        #: Everything that was ever written, also what a reset took back.
        self.pieces = []
        self.text = ""

    def write(self, text):
        self.pieces.append(text)
        self.text += text

    def reset(self):
        self.text = ""


def provider_for(server, **options):
    defaults = {"model": "small", "base_url": server.base_url, "api_key": KEY, "retry_delay": 0}
    return OpenAIProvider(**defaults | options)


async def ask(server, request=HELLO, sink=None, **options):
    return await provider_for(server, **options).chat(request, sink or Sink())
