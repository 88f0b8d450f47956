"""OpenAI's Responses API, without its storage: every request carries the whole history."""

from ..shaping.quirks import Quirk
from ..wire import WireFormat
from .request import write_request
from .response import ResponsesReader

RESPONSES = WireFormat(
    "Responses",
    "/responses",
    write_request,
    ResponsesReader,
    reserved=(
        *("model", "messages", "tools", "n", "input", "instructions"),
        *("previous_response_id", "conversation", "background"),
    ),
    lacks=("seed", "stop", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs"),
    way_out="Remove that option, or set api='chat' and choose a model that works there.",
    quirks=frozenset({Quirk.PLAIN_IDS, Quirk.PLAIN_NAMES}),
)
