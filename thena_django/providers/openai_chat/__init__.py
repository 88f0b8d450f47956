"""Chat Completions, which nearly every server speaks."""

from ..shaping.quirks import Quirk
from ..wire import WireFormat
from .request import write_request
from .response import ChatReader

CHAT = WireFormat(
    "Chat Completions",
    "/chat/completions",
    write_request,
    ChatReader,
    reserved=("model", "messages", "tools", "n"),
    quirks=frozenset({Quirk.FILES_AFTER_RESULTS}),
)
