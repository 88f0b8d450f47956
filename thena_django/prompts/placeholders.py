"""Which placeholders a version may use, and what in its text would reach the model unfilled."""

import re
from collections.abc import Iterator

from django.utils.translation import gettext as _

from ..engine.definition.agent import Agent
from ..engine.state.prompts import PLACEHOLDER
from .agents import code_prompt

_MAX_LISTED = 5
#: A tag, a comment or a variable. Its length is bounded, so that a search takes linear time.
_TEMPLATE_CODE = re.compile(r"\{%.{0,200}?%\}|\{#.{0,200}?#\}|\{\{.{0,200}?\}\}")
_READ_NAME = re.compile(r"(?:\{\{-?|\{%-?\s*(?:for\s[^%]*?\sin|(?:el)?if(?:\s+not)?)\s)\s*(\w+)")
_LOOP_NAMES = re.compile(r"\{%-?\s*for\s([^%]*?)\sin\s")


def has_values(agent: type[Agent]) -> bool:
    return agent.get_prompt_context is not Agent.get_prompt_context


def known_placeholders(agent: type[Agent]) -> list[str]:
    """Return the names that the agent's template reads. `get_prompt_context` may give more."""
    if not (agent.prompt_template and has_values(agent)):
        return []
    source = code_prompt(agent)
    local = {"forloop", "loop", *re.findall(r"\w+", " ".join(_LOOP_NAMES.findall(source)))}
    return sorted(set(_READ_NAME.findall(source)) - local)


def unknown_placeholders(agent: type[Agent], text: str) -> list[str]:
    """Return the placeholders of `text` that the prompt in the code does not have."""
    known = set(known_placeholders(agent))
    if not agent.prompt_template:  # It has them as plain text, and so may a version.
        known.update(PLACEHOLDER.findall(code_prompt(agent)))
    return [name for name in dict.fromkeys(PLACEHOLDER.findall(text)) if name not in known]


def template_code(text: str) -> list[str]:
    """Return the pieces of `text` that a template would run, and a version does not."""
    pieces = dict.fromkeys(_TEMPLATE_CODE.findall(text))
    return [piece for piece in pieces if not PLACEHOLDER.fullmatch(piece)]


def as_placeholders(names: list[str]) -> list[str]:
    return [f"{{{{ {name} }}}}" for name in names]


def listed(pieces: list[str]) -> str:
    return ", ".join(pieces[:_MAX_LISTED]) + (", …" if pieces[_MAX_LISTED:] else "")


def text_warnings(agent: type[Agent], text: str) -> Iterator[str]:
    """Describe, for staff, what may reach the model as it is written."""
    if unknown := unknown_placeholders(agent, text):
        problem = _(
            "The code's prompt has no placeholder %s. Unless the code gives it a value, the model "
            "reads it as it is written."
        )
        yield problem % listed(as_placeholders(unknown))
    plain = "" if agent.prompt_template else code_prompt(agent)
    if pieces := [piece for piece in template_code(text) if piece not in plain]:
        problem = _("Template code is not run in a version. The model reads this as it is: %s")
        yield problem % listed(pieces)
