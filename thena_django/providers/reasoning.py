"""Separates what a model says from what it thinks."""

import re

from ..engine.provider import TextSink
from ..engine.support.scanner import Markers, Output, Scan, Scanner
from ..engine.support.values import clean_text

_NAMES = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
#: Each closing tag, by its opening tag.
_TAGS = {
    **{f"<{name}>": f"</{name}>" for name in _NAMES},
    "[THINK]": "[/THINK]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",  # Kimi K3
    "<|channel>thought": "<channel|>",  # Gemma
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
}
#: What these models put around the answer itself.
_WRAPPERS = (
    *(f"<|{edge}_{name}|>" for edge in ("START", "END") for name in ("RESPONSE", "TEXT")),
    *("<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>"),
    *("<|end_of_msg|>", "<|end|>", "<|return|>"),
)
#: gpt-oss writes messages, each with a header that names its channel.
_HEADERS = ("<|start|>", "<|channel|>")

_MARKERS = Markers(*_TAGS, *_TAGS.values(), *_WRAPPERS, *_HEADERS)
_CLOSING = {opening: Markers(closing) for opening, closing in _TAGS.items()}
_HEADER_END = Markers("<|message|>", "{")
_MESSAGE_END = Markers("<|end|>", "<|return|>", "<|call|>", *_HEADERS)
_BARE_ANALYSIS_END = Markers("assistantfinal", "assistantcommentary to=", "assistantanalysis to=")
_SPACE = re.compile(r"\s+")
_MID_SENTENCE = re.compile(r"[\w,] ")
_QUOTES = tuple("`\"'")
_BEFORE_WORD = (*_QUOTES, *" (*/\u201c\u2018\u00ab")
_AFTER_WORD = (*_QUOTES, *".,;:!?)*/\u201d\u2019\u00bb")


class VisibleText:
    """Passes text to a sink without its reasoning, however it was cut into pieces.

    A tag in code, or one that stands as a word of a sentence, is only mentioned, and stays.
    """

    def __init__(self, sink: TextSink) -> None:
        self._sink = sink
        self._shown: list[str] = []
        self._thoughts: list[list[str]] = []
        # These two wait for the next piece to show what they are.
        self._half_pair = ""
        self._leading_space: list[str] = []
        #: So that each of many mentions does not search the rest of the text again.
        self._never_closed: set[str] = set()
        self._scanner = Scanner()
        self._scan = self._read()

    @property
    def thoughts(self) -> str:
        """What was kept back as reasoning, a blank line between blocks. `finish` completes it."""
        return "\n\n".join(filter(None, ("".join(block).strip() for block in self._thoughts)))

    def add(self, piece: str) -> None:
        piece, self._half_pair = self._half_pair + piece.replace("\x00", ""), ""
        if "\ud800" <= piece[-1:] <= "\udbff":
            piece, self._half_pair = piece[:-1], piece[-1]
        self._scanner.add(clean_text(piece))
        next(self._scan, None)

    def finish(self) -> str:
        """Release what was waiting, and return the whole text."""
        self._scanner.add(clean_text(self._half_pair))
        self._scanner.has_ended = True
        next(self._scan, None)
        return "".join(self._shown)

    def _read(self) -> Scan[None]:
        yield from self._read_bare_analysis()
        while marker := (yield from self._scanner.read_until_outside_code(_MARKERS, self._show)):
            before, after = _tail(self._shown), (yield from self._scanner.peek())
            is_word = _is_word(before, after)
            if is_word and marker in _TAGS.values():
                is_word = _is_mentioned_end(before, (yield from self._scanner.peek(2)))
            if marker in _TAGS:
                yield from self._read_block(marker, may_be_mention=is_word)
            elif marker in _HEADERS and not is_word:
                yield from self._read_message(marker)
            elif is_word and (marker not in _WRAPPERS or after):
                self._show(marker)
            elif marker not in _WRAPPERS:
                yield from self._take_back()

    def _read_block(self, opening: str, *, may_be_mention: bool) -> Scan[None]:
        if may_be_mention and opening in self._never_closed:
            self._show(opening)
            return
        scanner, block = self._scanner, self._new_thought()
        while closing := (yield from scanner.read_until(_CLOSING[opening], block.append)):
            before, after = _tail(block), (yield from scanner.peek())
            if may_be_mention and _is_mentioned_pair("".join(block), after):
                break
            if after not in _QUOTES or before.lstrip(" (\n") != after:
                return
            block.append(closing)  # The reasoning quotes its own tag, and goes on.
            may_be_mention = False
        if may_be_mention:
            self._thoughts.pop()
            if closing:
                self._show(opening + "".join(block) + closing)
            else:
                self._show(opening)
                self._never_closed.add(opening)
                scanner.unread("".join(block))

    def _take_back(self) -> Scan[None]:
        """Treat the text so far as reasoning, after a closing tag that had no opening one.

        Some chat templates open the block in the prompt, so only its end tells us of it.
        """
        if self._thoughts:
            # After a whole block, this may instead be a stray tag at the end of the answer.
            yield from self._scanner.read_while(_SPACE, self._show)
            if not (yield from self._scanner.peek()):
                return
        self._thoughts.append(self._shown)
        if self._shown:
            self._sink.reset()
        self._shown = []

    def _read_message(self, start: str) -> Scan[None]:
        """Read a gpt-oss header and, unless its message is for the reader, that too."""
        parts = [start]
        end = yield from self._scanner.read_until(_HEADER_END, parts.append)
        header = "".join(parts)
        if "to=" in header:  # A tool call, which the agent finds in the text.
            self._show(header + end)
            output: Output = self._show
        elif "final" in header or "commentary" in header:
            self._scanner.unread("{" if end == "{" else "")
            self._new_thought()
            return
        else:
            output = self._new_thought().append
        if (end := (yield from self._scanner.read_until(_MESSAGE_END, output))) in _HEADERS:
            self._scanner.unread(end)

    def _read_bare_analysis(self) -> Scan[None]:
        """Read `analysisWe…assistantfinalHi`, from a server that drops gpt-oss's tokens."""
        if not (yield from self._scanner.take("analysis")):
            return
        if not (yield from self._scanner.peek()).isupper():
            self._show("analysis")
            return
        end = yield from self._scanner.read_until(_BARE_ANALYSIS_END, self._new_thought().append)
        if end.endswith("to="):
            self._show("<|channel|>commentary to=")

    def _new_thought(self) -> list[str]:
        self._thoughts.append([])
        return self._thoughts[-1]

    def _show(self, text: str) -> None:
        if not self._shown:
            if text.isspace():
                self._leading_space.append(text)
                return
            text = text.lstrip() if self._thoughts else "".join(self._leading_space) + text
        self._shown.append(text)
        self._sink.write(text)


def _tail(pieces: list[str]) -> str:
    return "".join(pieces[-2:])[-2:]


def _is_word(before: str, after: str) -> bool:
    """Whether a tag between these stands as a word. A model's own is glued on, or on its line."""
    if after in _AFTER_WORD:
        return before.endswith(_BEFORE_WORD)
    return after in (" ", "") and bool(_MID_SENTENCE.fullmatch(before))


def _is_mentioned_end(before: str, after: str) -> bool:
    """Whether a closing tag that stands as a word is one. What could begin an answer says no."""
    if after.startswith(" "):
        return after[1:].islower()
    return before.endswith(after[0]) if after.startswith((*_QUOTES, "*")) else True


def _is_mentioned_pair(between: str, after: str) -> bool:
    """As in "between <think> and </think> tags". In doubt, it is reasoning."""
    if not between.strip(" .…"):
        return True
    is_short = len(between.split()) == 1 or after in _AFTER_WORD
    return is_short and "\n" not in between and _is_word(between[-2:], after)
