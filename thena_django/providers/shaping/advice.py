"""The option that would mend a failure which reshaping could not."""

import re
from collections.abc import Iterable

from ...engine.errors import ContextOverflow
from ...engine.provider import ChatRequest
from ..transport.failures import TOO_MANY_TOOLS, Failure
from .remedies import option_named_in

_BY_WORDS = {
    r"(use|only supported in) /?v1/responses": "Set api='responses', or leave api out.",
    r"enable-auto-tool-choice": "Start vLLM with --enable-auto-tool-choice and --tool-call-parser.",
    r"--jinja": "Start llama-server with --jinja.",
    r"not support tools|support tool use": "Choose a model that can call tools.",
    r"stream_options": "Set extra_body={'stream_options': None}.",
    r"""['"`]stream['"`]|to stream this model""": "Set stream=False.",
    r"max_output_tokens.{0,40}minimum": "This API needs a higher max_tokens, or set api='chat'.",
}
_FILES = re.compile(r"image|pdf|file|document|multimodal|vision", re.IGNORECASE)


def advice_for(
    failure: Failure, request: ChatRequest, options: Iterable[str], is_responses: bool
) -> str:
    """A sentence for the error, or nothing."""
    if failure.cause == "timed out":
        return "If the model thinks in silence for that long, raise timeout."
    if failure.cause.startswith(TOO_MANY_TOOLS):
        return (
            f"The agent {request.agent} has {len(request.tools)} tools. Choose among an "
            "MCPServer's with tools=[...], or share them among specialists."
        )
    if failure.status in (404, 405) and is_responses:
        return "The call went to /responses. A gateway must serve that path; else set api='chat'."
    parts = [part for each in request.messages for part in each.parts]
    is_about_files = failure.kind is ContextOverflow or _FILES.search(failure.words)
    if is_about_files and (names := [repr(part.name) for part in parts if part.is_required]):
        return (
            f"The model may be unable to take {', '.join(names)}. "
            "Send a smaller file or another kind, or choose a model that takes it."
        )
    if failure.status in (0, 401, 402, 403, 429):
        return ""
    for words, advice in _BY_WORDS.items():
        if re.search(words, failure.words, re.IGNORECASE):
            return advice
    if failure.is_refusal and (name := option_named_in(failure, options)):
        return f"Change or remove the option {name!r}, in OPTIONS or the agent's model_options."
    return ""
