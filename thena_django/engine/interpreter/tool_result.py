"""Turns what a tool, a middleware or a hook returns into a result's text and files."""

from ..errors import InvalidInput
from ..messages import NOT_GIVEN, ToolResult
from ..state.files import Part, by_kind, checked_files, current_limits
from ..support.values import label_of, to_text


def read_result(value: object, original: ToolResult | None = None) -> ToolResult:
    """Each Image or File within `value` is taken out, and leaves its label in the text.

    `original` is the result that a hook or middleware was given. One that says nothing of its
    files keeps them only if it leaves the text as it was: a change may be a redaction, by code
    that cannot see into a file.
    """
    parts: list[Part] = []
    is_error, is_silent = bool(original and original.is_error), True
    if isinstance(value, ToolResult) and original:
        parts += [*value.images, *value.files]
        is_error, is_silent = value.is_error, value.images is NOT_GIVEN and value.files is NOT_GIVEN
        value = value.content

    def take(part: Part) -> str:
        parts.append(part)
        return label_of(part)

    text = to_text(value, take)
    origin = original._origin if original and is_silent and not parts else None
    if origin and origin.content == text and not origin.is_replaced:
        parts += [*origin.images, *origin.files]
    if not parts:
        return ToolResult(text, is_error)
    try:
        return ToolResult(text, is_error, **by_kind(checked_files(parts, current_limits.get())))
    except InvalidInput as error:
        return ToolResult(f"The tool ran, but its files cannot be used. {error}", is_error=True)
