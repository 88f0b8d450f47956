"""Separates what a model says from what it thinks."""

import re

from ..engine.chat import TextSink
from ..engine.values import clean_text

OPEN, CLOSE = "<think>", "</think>"
_TAG = re.compile(f"{OPEN}|{CLOSE}")


class VisibleText:
    """Passes text to a sink without its `<think>` blocks, however it was cut into pieces."""

    def __init__(self, sink: TextSink) -> None:
        self._sink = sink
        self._shown: list[str] = []
        # These three wait for the next piece to show what they are.
        self._half_pair = ""
        self._possible_tag = ""
        self._leading_space = ""
        self._is_thinking = False
        self._has_thought = False

    def add(self, piece: str) -> None:
        piece, self._half_pair = self._half_pair + piece.replace("\x00", ""), ""
        if "\ud800" <= piece[-1:] <= "\udbff":
            piece, self._half_pair = piece[:-1], piece[-1]
        text, position = self._possible_tag + clean_text(piece), 0
        for tag in _TAG.finditer(text):
            self._show(text[position : tag.start()])
            self._pass_tag(tag.group())
            position = tag.end()
        before, bracket, after = text[position:].rpartition("<")
        if bracket and (OPEN.startswith(bracket + after) or CLOSE.startswith(bracket + after)):
            self._possible_tag = bracket + after
            self._show(before)
        else:
            self._possible_tag = ""
            self._show(text[position:])

    def finish(self) -> str:
        """Release what was waiting, and return the whole text."""
        self._show(self._possible_tag + clean_text(self._half_pair))
        return "".join(self._shown)

    def _pass_tag(self, tag: str) -> None:
        # Some chat templates open the block in the prompt, so only its end tells us of it.
        if tag == CLOSE and not self._has_thought and self._shown:
            self._shown.clear()
            self._sink.reset()
        self._is_thinking, self._has_thought = tag == OPEN, True

    def _show(self, text: str) -> None:
        if self._is_thinking or not text:
            return
        if not self._shown:
            if text.isspace():
                self._leading_space += text
                return
            text = text.lstrip() if self._has_thought else self._leading_space + text
        self._shown.append(text)
        self._sink.write(text)
