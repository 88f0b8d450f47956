"""Anthropic's Messages API."""

from ..shaping.quirks import Quirk
from ..wire import WireFormat
from .request import write_request
from .response import MessagesReader

MESSAGES = WireFormat(
    "Messages",
    "/v1/messages",
    write_request,
    MessagesReader,
    reserved=("model", "messages", "tools", "n", "system"),
    lacks=(
        *("seed", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs"),
        *("response_format", "verbosity"),
    ),
    way_out="Remove that option, or move it from the agent to the provider that takes it.",
    quirks=frozenset({Quirk.PLAIN_IDS, Quirk.PLAIN_NAMES}),
)
