"""The three sentences of a prompt that the stand-in obeys, so that an edit changes something."""

import re
from dataclasses import replace

from thena_django import ToolCall

from .dialogue import Answer, Dialogue, simplify

_QUOTED = r"[\"“]([^\"“”\n]{1,200})[\"”]"
_ENDING = re.compile(rf"end every answer with {_QUOTED}", re.IGNORECASE)
_TRANSFER = re.compile(rf"transfer to a human when the patient mentions {_QUOTED}", re.IGNORECASE)
_EARLIEST = re.compile(r"offer no times before ([01]?\d|2[0-3]):([0-5]\d)", re.IGNORECASE)


def must_transfer(dialogue: Dialogue) -> bool:
    return any(simplify(words) in dialogue.text for words in _TRANSFER.findall(dialogue.prompt))


def obey(dialogue: Dialogue, answer: Answer) -> Answer:
    if not isinstance(answer, ToolCall):
        return " ".join([answer.rstrip(), *_ENDING.findall(dialogue.prompt)])
    if answer.name == "list_free_slots" and (earliest := _EARLIEST.search(dialogue.prompt)):
        start = max(f"{earliest[1]:0>2}:{earliest[2]}:00", answer.arguments.get("from_time", ""))
        return replace(answer, arguments=answer.arguments | {"from_time": start})
    return answer
