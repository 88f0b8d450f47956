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
            if message.role == "user" and not _FROM_AGENT.match(message.content)
        ] or [len(self.messages) - 1]
        #: The user's last message, as written and simplified.
        self.message = self.messages[self._from_user[-1]].content
        self.text = simplify(self.message)

    def says(self, pattern: str) -> bool:
        """Whether the last message has `pattern` as whole words."""
        return re.search(rf"\b(?:{pattern})\b", self.text) is not None

    @property
    def results(self) -> list[ChatMessage]:
        """What tools have returned since the last message."""
        return [each for each in self.messages[self._from_user[-1] :] if each.role == "tool"]

    @cached_property
    def before(self) -> "Dialogue | None":
        """The dialogue as it stood before the last message."""
        if len(self._from_user) < 2:
            return None
        return Dialogue(ChatRequest(self.messages[: self._from_user[-1]]))

    def said_by(self, agent: str) -> str:
        """The latest that another agent of this run wrote."""
        found = (_FROM_AGENT.match(message.content) for message in reversed(self.messages))
        return next((each[2] for each in found if each and each[1] == agent), "")

    @cached_property
    def language(self) -> str:
        """That of the latest message that shows one, as "2" does not."""
        words = set(re.findall(r"[a-z]+", self.text))
        english, portuguese = (
            len(words.intersection(LANGUAGE_MARKERS[code].split())) for code in ("en", "pt")
        )
        if english == portuguese:
            return self.before.language if self.before else "en"
        return "en" if english > portuguese else "pt"

    def phrase(self, key: str, /, **values: object) -> str:
        return PHRASES[key][self.language].format(**values)
