"""A request to the model, as the stand-in's rules read it."""

import re
import unicodedata
from functools import cached_property

from thena_django import ChatMessage, ChatRequest, ToolCall

from .phrases import LANGUAGE_MARKERS, PHRASES

Answer = str | ToolCall

#: Rules run on the event loop, so they read no more of a message than this.
MAX_LENGTH = 1000
_FROM_AGENT = re.compile(r"\[Context from the agent (\w+)[^\n]*\n(.*)", re.DOTALL)
_NOTE = "[Note]\n"
#: The result of a call that waited for staff while the chat went on.
_LATE_RESULT = re.compile(r"\[Note]\nThe call of (\w+) that was waiting [^\n]*\n- (.*)", re.DOTALL)
#: How an inbox describes a quote or a tapped button. These are not the user's words.
_ASIDE = re.compile(r"^\[(?:In reply to|Edited|Chosen from) .*\]$\n?", re.MULTILINE)
_GREETINGS = re.compile(r"\A(?:(?:hi|hello|oi|ola|good \w+|bom dia|boa (?:tarde|noite))[ !.,]*\n)+")


def simplify(text: str) -> str:
    """In lower case and without accents or apostrophes, which people type as they please."""
    letters = unicodedata.normalize("NFKD", text[:MAX_LENGTH].casefold())
    return "".join(each for each in letters if not unicodedata.combining(each) and each not in "'’")


class Dialogue:
    def __init__(self, request: ChatRequest) -> None:
        self.messages = request.messages
        self.prompt = self.messages[0].content if self.messages[0].role == "system" else ""
        self._from_user = [
            index
            for index, message in enumerate(self.messages)
            if message.role == "user"
            and not _FROM_AGENT.match(message.content)
            and not message.content.startswith(_NOTE)
        ] or [len(self.messages) - 1]
        self._start = last = self._from_user[-1]
        while self._start - 1 in self._from_user:
            self._start -= 1
        #: The user's last message, as written.
        self.message = self.messages[last].content
        burst = [
            simplify(_ASIDE.sub("", each.content)) for each in self.messages[self._start : last + 1]
        ]
        self._burst = "\n".join(burst)[-MAX_LENGTH:]
        #: Simplified, and with the unanswered messages just before it.
        self.text = _GREETINGS.sub("", self._burst)
        #: Those may be a burst, or the message of a run that was aborted.
        self.is_several = len(self.text) > len(burst[-1])

    def says(self, pattern: str) -> bool:
        """Whether the last message has `pattern` as whole words."""
        return re.search(rf"\b(?:{pattern})\b", self.text, re.MULTILINE) is not None

    @property
    def results(self) -> list[ChatMessage]:
        """What tools have returned since the last message. A note, as of a reminder, ends that."""
        if late := _LATE_RESULT.match(self.messages[-1].content):
            return [ChatMessage("tool", late[2], name=late[1], is_error=late[2][:1] != "{")]
        since = self.messages[self._from_user[-1] + 1 :]
        if any(each.role == "user" and each.content.startswith(_NOTE) for each in since):
            return []
        return [each for each in since if each.role == "tool"]

    def count(self, tool: str) -> int:
        """How many of those are this tool's."""
        return sum(each.name == tool for each in self.results)

    @cached_property
    def before(self) -> "Dialogue | None":
        """The dialogue as it stood before the last message."""
        if self._start == self._from_user[0]:
            return None
        return Dialogue(ChatRequest(self.messages[: self._start]))

    def said_by(self, agent: str) -> str:
        """The latest that another agent of this run wrote."""
        found = (_FROM_AGENT.match(message.content) for message in reversed(self.messages))
        return next((each[2] for each in found if each and each[1] == agent), "")

    @cached_property
    def language(self) -> str:
        """That of the latest message that shows one, as "2" does not."""
        words = set(re.findall(r"[a-z]+", re.sub(r"(?m)^\[.*", "", self._burst)))
        english, portuguese = (
            len(words.intersection(LANGUAGE_MARKERS[code].split())) for code in ("en", "pt")
        )
        if english == portuguese:
            return self.before.language if self.before else "en"
        return "en" if english > portuguese else "pt"

    def phrase(self, key: str, /, **values: object) -> str:
        return PHRASES[key][self.language].format(**values)
