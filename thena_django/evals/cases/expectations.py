"""What a test case may expect of its replay, and how that is read from JSON."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.utils.translation import gettext as _

from ...engine.definition.agent import tools_of, toolsets_of
from ...engine.definition.outline import Outline
from ...engine.definition.team import transfer_tool_name
from ...engine.errors import did_you_mean
from ...engine.support.values import find_non_json, to_json
from ...engine.wording import Code, Sentence, translate

MAX_EXPECTATIONS = 100
MAX_TEXT_LENGTH = 10_000

#: By kind: the key that it needs, if any, and its sentence.
_KINDS = {
    "calls": ("tool", Code.EXPECTS_CALL),
    "never_calls": ("tool", Code.EXPECTS_NO_CALL),
    "hands_off": ("", Code.EXPECTS_HAND_OFF),
    "never_hands_off": ("", Code.EXPECTS_NO_HAND_OFF),
    "says": ("text", Code.EXPECTS_TEXT),
    "never_says": ("text", Code.EXPECTS_NO_TEXT),
    "rubric": ("text", Code.EXPECTS_RUBRIC),
    "scorer": ("name", Code.EXPECTS_SCORER),
}
_TAKE_ARGUMENTS = ("calls", "never_calls")


@dataclass(frozen=True, kw_only=True)
class Expectation:
    kind: str
    tool: str = ""
    #: Those that a call must have to count. It may have more.
    arguments: dict[str, Any] = field(default_factory=dict)
    text: str = ""
    name: str = ""

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value}

    @property
    def sentence(self) -> Sentence:
        key, code = _KINDS[self.kind]
        if self.kind in _TAKE_ARGUMENTS:
            return code(call=format_call(self.tool, self.arguments))
        return code(**{key: getattr(self, key)} if key else {})


def format_call(tool: str, arguments: dict[str, Any]) -> str:
    pairs = (f"{name}={json.dumps(each, ensure_ascii=False)}" for name, each in arguments.items())
    return f"{tool}({', '.join(pairs)})" if arguments else tool


def describe(expectation: Expectation) -> str:
    """Put an expectation in words, in the active language."""
    return translate(expectation.sentence, _, str)


def read_expectations(stored: object) -> list[Expectation]:
    """Read a JSON list of expectations, or raise ValueError with the cause."""
    if not isinstance(stored, list | tuple):
        raise ValueError(_("The expectations must be a list."))
    if len(stored) > MAX_EXPECTATIONS:
        raise ValueError(_("A case may have at most %s expectations.") % MAX_EXPECTATIONS)
    expectations = []
    for number, each in enumerate(stored, 1):
        try:
            expectations.append(_read_one(each))
        except ValueError as error:
            text = _("Expectation %(number)s: %(cause)s")
            raise ValueError(text % {"number": number, "cause": error}) from None
    return expectations


def _read_one(given: object) -> Expectation:
    kind = given.get("kind") if isinstance(given, dict) else None
    if not isinstance(given, dict) or not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(_("It must be an object whose “kind” is one of: %s.") % ", ".join(_KINDS))
    needed = _KINDS[kind][0]
    known = {"kind", needed or "kind", "arguments" if kind in _TAKE_ARGUMENTS else "kind"}
    if unknown := [key for key in given if key not in known]:
        text = _("There is no key “%(key)s”. The keys are: %(known)s.")
        raise ValueError(text % {"key": str(unknown[0])[:100], "known": ", ".join(sorted(known))})
    arguments = given.get("arguments", {})
    if not isinstance(arguments, dict) or find_non_json(arguments, "arguments"):
        raise ValueError(_("“%s” must be a JSON object.") % "arguments")
    values = {needed: _read_text(given.get(needed), needed)} if needed else {}
    return Expectation(kind=kind, arguments=to_json(arguments), **values)


def _read_text(given: object, key: str) -> str:
    # An empty text is part of every answer, so it could never fail.
    if not isinstance(given, str) or not (text := str(to_json(given)).strip()):
        raise ValueError(_("“%s” must be text, and not empty.") % key)
    if len(text) > MAX_TEXT_LENGTH:
        problem = _("“%(key)s” has more than %(limit)s characters.")
        raise ValueError(problem % {"key": key, "limit": MAX_TEXT_LENGTH})
    return text


def unknown_tools(stored: Iterable[dict[str, Any]], outline: Outline) -> dict[str, str]:
    """Return a hint for each tool that must never be called, and that no agent has to call."""
    if any(map(toolsets_of, outline.agents)):  # Their tools are known only in a run.
        return {}
    known = [name for agent in outline.agents for name in tools_of(agent)]
    known += map(transfer_tool_name, outline.agents)
    named = {str(each.get("tool")) for each in stored if each.get("kind") == "never_calls"}
    return {name: did_you_mean(name, known) for name in sorted(named.difference(known))}
