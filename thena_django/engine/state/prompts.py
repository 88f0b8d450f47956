"""What a run uses in place of an agent's own prompt and provider."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

#: All that staff's text has of a template: a bare name, with no attribute, filter or tag.
PLACEHOLDER = re.compile(r"\{\{ *([^\W\d]\w*) *\}\}")


@dataclass(frozen=True)
class PromptChoice:
    #: None leaves the prompt as it is in the code.
    text: str | None = None
    #: An alias from the settings, or "" for the agent's own. It never replaces a factory.
    provider: str = ""


def fill_placeholders(text: str, values: Mapping[str, Any], show: Callable[[Any], str]) -> str:
    """Put each value in its placeholder. One that has no value stays as it is written."""
    shown = {name: show(values[name]) for name in set(PLACEHOLDER.findall(text)) if name in values}
    return PLACEHOLDER.sub(lambda found: shown.get(found[1], found[0]), text)
