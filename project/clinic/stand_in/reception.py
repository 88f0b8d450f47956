"""The receptionist. To teach it something, add a rule to RULES and a reaction to REACTIONS."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from thena_django import ChatMessage, ToolCall

from .dialogue import Answer, Dialogue
from .phrases import WEEKDAYS
from .wishes import NoSuchDay, doctors_in, read_choice, read_wish

Rule = Callable[[Dialogue], Answer | None]

BOOK = r"book|schedule|reserve|take|marcar|marque|marca|agendar|agende|agenda|reservar"
CANCEL = (
    r"cancel|call off|cant (come|make it)|cancelar|cancele|cancela|desmarcar|desmarque|desmarca"
)
MINE = r"(my|minhas?|tenho) (\w+ )?(appointments?|bookings?|consultas?)|do i have"
SEARCH = r"appointments?|slots?|times?|free|available|doctor|consultas?|horarios?|vagas?|medic[oa]"
EARLIEST = r"earliest|soonest|first|next available|asap|primeir[oa]|mais cedo|proximo horario"
NOT = r"dont|not|never|except|nao|nunca|exceto"
REFUSAL = rf"({NOT})( \w+){{0,3}} ({BOOK}|{CANCEL})|^(no|nao)(?=\W*$)|^not|no,? thanks|never mind"
QUESTION = r"^(what|which|when|how|is|are|do|does|any|if|qual|quais|quando|como|tem|ha|se)"


def answer(dialogue: Dialogue) -> Answer:
    try:
        if dialogue.results:
            return _react(dialogue, dialogue.results[-1])
        answers = (rule(dialogue) for rule in RULES)
        return next((each for each in answers if each), None) or dialogue.phrase("help")
    except NoSuchDay:
        return dialogue.phrase("no_such_day")


def _react(dialogue: Dialogue, result: ChatMessage) -> Answer:
    if result.is_error:
        return dialogue.phrase(FAILURES.get(result.name, "trouble"))
    return REACTIONS[result.name](dialogue, json.loads(result.content))


def say(pattern: str, phrase: str) -> Rule:
    return lambda dialogue: dialogue.phrase(phrase) if dialogue.says(pattern) else None


def call(pattern: str, tool: str) -> Rule:
    return lambda dialogue: ToolCall(tool) if dialogue.says(pattern) else None


def choose_from_last_list(dialogue: Dialogue) -> Answer | None:
    """A reply such as "2" or "the one at 10:30" to the list that was just shown."""
    before = dialogue.before
    if not before or not before.results or before.results[-1].is_error or _is_no_order(dialogue):
        return None
    shown = before.results[-1]
    if shown.name == "list_free_slots" and not dialogue.says(f"{CANCEL}|{MINE}"):
        slot = read_choice(dialogue, json.loads(shown.content))
        return _book(slot) if slot else None
    if shown.name == "list_my_appointments" and before.says(CANCEL) and not dialogue.says(BOOK):
        appointment = read_choice(dialogue, json.loads(shown.content))
        return _cancel(appointment) if appointment else None
    return None


def search(dialogue: Dialogue) -> Answer | None:
    if (wish := read_wish(dialogue)) or dialogue.says(f"{BOOK}|{SEARCH}"):
        return ToolCall("list_free_slots", dict(wish.as_arguments()))
    return None


def name_doctors(dialogue: Dialogue) -> Answer | None:
    if not dialogue.says("doctors|specialties|medicos|especialidades"):
        return None
    lines = (f"{name} ({specialty})" for name, specialty in doctors_in(dialogue.prompt))
    return dialogue.phrase("doctors", lines="\n".join(lines))


def offer_or_book(dialogue: Dialogue, slots: list[dict[str, Any]]) -> Answer:
    if not slots:
        return dialogue.phrase("no_slots")
    wish = read_wish(dialogue)
    is_settled = dialogue.says(EARLIEST) or (wish.is_exact and wish.day and len(slots) == 1)
    if is_settled and dialogue.says(BOOK) and not _is_no_order(dialogue):
        return _book(slots[0])
    return dialogue.phrase("offer", lines=_numbered(dialogue, slots))


def show_or_cancel(dialogue: Dialogue, appointments: list[dict[str, Any]]) -> Answer:
    if not appointments:
        return dialogue.phrase("no_appointments")
    lines = _numbered(dialogue, appointments)
    if not dialogue.says(CANCEL):
        return dialogue.phrase("appointments", lines=lines)
    chosen = read_choice(dialogue, appointments)
    if len(appointments) == 1 and not read_wish(dialogue):
        chosen = appointments[0]
    if chosen and not _is_no_order(dialogue):
        return _cancel(chosen)
    return dialogue.phrase("which_to_cancel", lines=lines)


def confirm(dialogue: Dialogue, appointment: dict[str, Any]) -> Answer:
    return dialogue.phrase(appointment["status"], slot=_describe(dialogue, appointment))


def _is_no_order(dialogue: Dialogue) -> bool:
    """Nothing may change for "Is 10:30 free?", "How do I cancel?" or "Any, except the first"."""
    is_request = dialogue.says(f"{BOOK}|{CANCEL}")
    return dialogue.says(f"{QUESTION}|{NOT}") or ("?" in dialogue.text and not is_request)


def _book(slot: dict[str, Any]) -> ToolCall:
    return ToolCall("book_slot", {"slot_id": slot["slot_id"]})


def _cancel(appointment: dict[str, Any]) -> ToolCall:
    return ToolCall("cancel_appointment", {"appointment_id": appointment["appointment_id"]})


def _numbered(dialogue: Dialogue, slots: list[dict[str, Any]]) -> str:
    return "\n".join(f"{n}. {_describe(dialogue, slot)}" for n, slot in enumerate(slots, 1))


def _describe(dialogue: Dialogue, slot: dict[str, Any]) -> str:
    at = datetime.fromisoformat(slot["starts_at"])
    weekday = WEEKDAYS[dialogue.language][at.weekday()]
    return dialogue.phrase("slot", weekday=weekday, at=at, doctor=slot["doctor"])


#: For a new message. The first that has an answer gives it.
RULES: list[Rule] = [
    say("emergency|chest pain|cant breathe|emergencia|dor no peito|falta de ar", "emergency"),
    say(REFUSAL, "unchanged"),
    say("reschedule|move my|remarcar|reagendar", "reschedule"),
    choose_from_last_list,
    call(CANCEL, "list_my_appointments"),
    call(rf"^(?!.*\b({BOOK})\b).*\b({MINE})", "list_my_appointments"),
    name_doctors,
    search,
    say("thanks|thank you|obrigad[oa]|valeu", "welcome"),
]
#: For a tool's result, by the tool's name.
REACTIONS: dict[str, Callable[[Dialogue, Any], Answer]] = {
    "list_free_slots": offer_or_book,
    "list_my_appointments": show_or_cancel,
    "book_slot": confirm,
    "cancel_appointment": confirm,
}
#: The phrase for a tool that failed.
FAILURES = {"book_slot": "not_booked", "cancel_appointment": "not_cancelled"}
