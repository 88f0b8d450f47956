"""What a tool calls to send buttons, a menu or files with its run's reply."""

from ..engine.ambient import current_session
from ..engine.definition.tool import tool
from ..engine.errors import ContextUnavailable, InvalidInput, ToolError
from ..engine.state.reply.extras import Attached
from ..engine.state.scope import current_scope
from ..transports.content import Buttons, Menu
from ..transports.inboxes import get_inbox, inbox_names
from .compose import Attachable, read_attachments


def attach(*content: Attachable) -> None:
    """Send files, and one `Buttons` or `Menu`, with the reply. Call it in a tool or function step.

    It counts only if that call succeeds. A run's later choices replace its earlier ones. What the
    chat's service would refuse raises InvalidInput.
    """
    attached, inbox = _attached("attach"), current_session().partition(":")[0]
    transport = get_inbox(inbox).transport if inbox in inbox_names() else None
    draft = read_attachments(transport, content, attached.files)
    attached.rich.update(draft.rich)
    attached.files[:] = draft.files


def withdraw_choices() -> None:
    """Drop the buttons or the menu that this run has attached so far."""
    _attached("withdraw_choices").rich["choices"] = None


@tool(idempotent=True)
def offer_choices(options: list[str]) -> str:
    """Show options that the user can tap, under your next answer.

    Args:
        options: From 1 to 10 short answers, each of at most 24 characters.
    """
    are_few_and_short = len(options) <= 3 and all(len(each) <= 20 for each in options)
    try:
        attach(Buttons(options) if are_few_and_short else Menu(options))
    except InvalidInput as error:
        raise ToolError(str(error)) from None
    return "They will be shown under your answer. Now ask your question, and do not list them."


def _attached(function: str) -> Attached:
    if (scope := current_scope.get()) is None or scope.attached is None:
        raise ContextUnavailable(
            f"{function}() works only while a tool or a function step runs. "
            "Elsewhere, pass attachments= to send()."
        )
    return scope.attached
