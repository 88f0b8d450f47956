"""The ways in which a recording may differ from what its run had."""

from django.utils.translation import gettext_lazy as _

_TEXTS = {
    "older_run": _(
        "The run stored no data for replays, so its summary, notes, tools and prompt are worked "
        "out from what is stored today."
    ),
    "history": _("Messages of its history have since been deleted, hidden or added."),
    "long_history": _("The oldest messages of its history are left out, for their size."),
    "summary": _("The summary that it had is no longer stored."),
    "facts": _("Facts that have since been forgotten, deleted or edited are left out."),
    "conversation_state": _("The conversation's state is not the one that the run began with."),
    "files": _("The model gets a note in place of some images or files."),
    "toolsets": _(
        "Its toolsets' tools were not recorded. An MCP server offers only those that the run "
        "called, with no description."
    ),
    "prompt_variables": _("Some variables of its prompt's template have today's values."),
    "site_code": _("Hooks and function steps read the site's data and the time as they are today."),
    "tool_effects": _(
        "Recorded tools do not run, so they change no state and cannot stop the run."
    ),
    "hand_off": _("It is not recorded which call handed the conversation off."),
    "left_line": _(
        "The run waited. What others said or changed in the meantime is not part of the replay."
    ),
    "user": _("It was imported without its user, and is replayed with none."),
    "cut_short": _("The run did not complete, so its recording ends early."),
}


def describe(code: str) -> str:
    """Say what a code of `Recording.approximations` means, in the active language."""
    return str(_TEXTS.get(code, code))
