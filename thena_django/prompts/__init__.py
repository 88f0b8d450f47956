"""Prompt versions: what staff publish in place of the prompt in an agent's code."""

from .published import live_version
from .versions import PromptConflict, create_draft, publish, roll_back, withdraw

__all__ = ["PromptConflict", "create_draft", "live_version", "publish", "roll_back", "withdraw"]
