"""Calls a server's tool, and words the result for a model."""

import base64
import binascii
from typing import Any

from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError

from ..engine.errors import NoResult, ToolError
from ..engine.messages import File, Image
from ..engine.replaying import refuse_in_replay
from ..engine.state.context import context
from ..engine.state.files import PDF, content_type_of
from ..engine.support.values import to_text
from .address import Address
from .connection import Unreachable
from .masking import MIN_LENGTH_IN_ERRORS, without_bound_values
from .pool import pool
from .transports import ResponseTooLarge, text_of_error

NOT_MADE = "This call was not made: the tool's server cannot be reached at the moment."
UNKNOWN = "It may or may not have taken effect, so check before you repeat it."
#: Errors that a server gives before it runs a tool.
_REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)


async def call_tool(
    address: Address, name: str, arguments: dict[str, Any], hidden: dict[str, Any]
) -> Any:
    def for_model(error: str) -> str:
        return without_bound_values(error, address, hidden, MIN_LENGTH_IN_ERRORS)

    refuse_in_replay("A call to an MCP server")
    try:
        result = await pool().call_tool(address, name, arguments | hidden)
    except Unreachable as error:
        context().meta(cause=str(error))
        raise NoResult(NOT_MADE, has_begun=False) from None
    except ConnectionClosedError as error:
        if isinstance(error.__cause__, ResponseTooLarge):
            raise NoResult(f"The server's answer was too large to read. {UNKNOWN}") from None
        raise NoResult(f"The tool's server was lost during the call. {UNKNOWN}") from None
    except MCPError as error:
        said = for_model(text_of_error(error))
        if error.code in _REFUSALS:
            raise ToolError(f"The server refused the call: {said}") from None
        raise NoResult(f"The call failed ({said}). {UNKNOWN}") from None
    except (ValueError, RuntimeError) as error:  # Pydantic's, and the SDK's own.
        context().meta(cause=type(error).__name__)
        raise NoResult(f"The server's answer could not be understood. {UNKNOWN}") from None
    parts = list(map(_read_block, result.content))
    texts = [each for each in parts if isinstance(each, str)]
    if not texts and result.structured_content is not None:
        texts = [to_text(result.structured_content)]
    if result.is_error:
        raise ToolError(for_model("\n".join(texts)) or "The tool failed.")
    texts = [without_bound_values(each, address, hidden) for each in texts]
    if files := [each for each in parts if not isinstance(each, str)]:
        return [*texts, *files]
    return "\n".join(texts)


def _read_block(block: types.ContentBlock) -> str | Image | File:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return _read_file(resource.blob, resource.mime_type)
        case types.ImageContent() | types.AudioContent():
            return _read_file(block.data, block.mime_type)
        case types.ResourceLink():
            return f"[Link: {block.name}, {block.uri}]"
    return f"[Content of the kind {block.type} was left out.]"


def _read_file(encoded: str, declared_type: str | None) -> str | Image | File:
    try:
        content = base64.b64decode(encoded)
    except (binascii.Error, ValueError):
        content = b""
    if kind := content_type_of(content):
        return (File if kind == PDF else Image)(kind, content)
    return f"[A file of the type {declared_type or 'unknown'} was left out.]"
