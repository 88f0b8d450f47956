"""What a run uses in place of an agent's own prompt and provider."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PromptChoice:
    #: None leaves the prompt as it is in the code.
    text: str | None = None
    #: An alias from the settings, or "" for the agent's own. It never replaces a factory.
    provider: str = ""
