"""The receptionist. To teach it something, add a rule to RULES and a reaction to REACTIONS."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from thena_django import ChatMessage, ToolCall

from . import instructions, knowledge, preferences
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
PERSON = (
    r"(talk|speak|chat) (to|with)( \w+){0,2} (person|someone|somebody|staff|desk|receptionist)"
    r"|human|real person|complaint?|atendente|humano|reclama\w+"
    r"|(falar|conversar) com( \w+)? (alguem|pessoa|recepcao|recepcionista)"
)
KEEP = r"never mind|withdraw|(?<!cant )keep (it|my)|dont cancel|desisto|manter|mantenha|nao cancele"
WILL_COME = r"ill be there|i will be there|estarei la"
ANY = r"any (time of day|doctor)|whenever|qualquer"


def answer(dialogue: Dialogue) -> Answer:
    decided = instructions.obey(dialogue, _decide(dialogue))
    if isinstance(decided, str) and "Markdown" not in dialogue.prompt:
        return decided.replace("**", "")
    return decided


def _decide(dialogue: Dialogue) -> Answer:
    try:
        if dialogue.results:
            return _react(dialogue, dialogue.results[-1])
        answers = (rule(dialogue) for rule in RULES)
        return next((each for each in answers if each), None) or dialogue.phrase("help")
    except NoSuchDay:
        return dialogue.phrase("no_such_day")


def _react(dialogue: Dialogue, result: ChatMessage) -> Answer:
    if result.is_error:
        known = (phrase for words, phrase in CAUSES.items() if words in result.content)
        return dialogue.phrase(next(known, FAILURES.get(result.name, "trouble")))
    is_json = result.content.startswith(("[", "{"))
    value = json.loads(result.content) if is_json else result.content
    return REACTIONS[result.name](dialogue, value) or dialogue.phrase("help")


def say(pattern: str, phrase: str) -> Rule:
    return lambda dialogue: dialogue.phrase(phrase) if dialogue.says(pattern) else None


def call(pattern: str, tool: str) -> Rule:
    return lambda dialogue: ToolCall(tool) if dialogue.says(pattern) else None


def transfer(dialogue: Dialogue) -> Answer | None:
    asks = dialogue.says(PERSON) and not dialogue.says(rf"({NOT})( \w+){{0,3}} ({PERSON})")
    if not (asks or instructions.must_transfer(dialogue)):
        return None
    return ToolCall("transfer_to_human", {"reason": f"The patient wrote: {dialogue.message[:200]}"})


def withdraw(dialogue: Dialogue) -> Answer | None:
    waiting = re.search(r"(?m)^- cancel_appointment, id (.+)", dialogue.prompt)
    if not (waiting and dialogue.says(KEEP)):
        return None
    return ToolCall("withdraw_request", {"call_id": waiting[1]})


def remember(dialogue: Dialogue, _: object = None) -> Answer | None:
    """Store each preference in the message, and then get on with what else it asks."""
    if dialogue.says(NOT) or not (heard := preferences.heard(dialogue)):
        return None
    if left := list(heard.items())[dialogue.count("remember_fact") :]:
        key, value = left[0]
        return ToolCall("remember_fact", {"fact": f"Prefers {value}", "key": key})
    if dialogue.says(BOOK):
        return search(dialogue)
    return dialogue.phrase("remembered", what=preferences.describe(dialogue, heard))


def forget(dialogue: Dialogue, _: object = None) -> Answer | None:
    if dialogue.says(NOT) or not dialogue.says(r"(forget|esquec\w+)( \w+){0,3} pref\w+"):
        return None
    # A fact that is forgotten leaves the prompt at once.
    if key := next(iter(preferences.remembered(dialogue)), None):
        return ToolCall("forget_fact", {"key_or_fact": key})
    return dialogue.phrase("forgotten")


def look_up_topic(dialogue: Dialogue) -> Answer | None:
    is_order = dialogue.says(f"{BOOK}|{CANCEL}") and not dialogue.says(f"{QUESTION}|quanto")
    return knowledge.look_up(dialogue) if knowledge.topic_of(dialogue) and not is_order else None


def look_up_question(dialogue: Dialogue) -> Answer | None:
    return knowledge.look_up(dialogue) if "?" in dialogue.text else None


def book_tapped_slot(dialogue: Dialogue) -> Answer | None:
    tapped = re.search(r"\[Chosen from a menu\. .*id: slot-(\d{1,9})\]\Z", dialogue.message)
    return _book({"slot_id": int(tapped[1])}) if tapped and not dialogue.is_several else None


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
        wish = preferences.narrow(wish, _preferred(dialogue))
        return ToolCall("list_free_slots", dict(wish.as_arguments()))
    return None


def _preferred(dialogue: Dialogue) -> dict[str, str]:
    if dialogue.says(f"{EARLIEST}|{ANY}"):
        return {}
    return preferences.relevant(dialogue, read_wish(dialogue))


def name_doctors(dialogue: Dialogue) -> Answer | None:
    if not dialogue.says("doctors|specialties|medicos|especialidades"):
        return None
    lines = (f"{name} ({specialty})" for name, specialty in doctors_in(dialogue.prompt))
    return dialogue.phrase("doctors", lines="\n".join(lines))


def offer_or_book(dialogue: Dialogue, slots: list[dict[str, Any]]) -> Answer:
    wish, preferred = read_wish(dialogue), _preferred(dialogue)
    is_first_try = dialogue.count("list_free_slots") == 1
    if not slots and preferred and is_first_try:
        return ToolCall("list_free_slots", dict(wish.as_arguments()))
    if not slots:
        return dialogue.phrase("no_slots")
    is_settled = dialogue.says(EARLIEST) or (wish.is_exact and wish.day and len(slots) == 1)
    if is_settled and dialogue.says(BOOK) and not _is_no_order(dialogue):
        return _book(slots[0])
    offer = dialogue.phrase("offer", lines=_numbered(dialogue, slots))
    if not preferred:
        return offer
    what = preferences.describe(dialogue, preferred)
    return (
        dialogue.phrase("as_preferred" if is_first_try else "not_as_preferred", what=what) + offer
    )


def show_or_cancel(dialogue: Dialogue, appointments: list[dict[str, Any]]) -> Answer:
    if dialogue.says(WILL_COME) and not dialogue.says(CANCEL):
        return _confirm_coming(dialogue, appointments)
    if not appointments:
        return dialogue.phrase("no_appointments")
    lines = _numbered(dialogue, appointments)
    if not dialogue.says(CANCEL):
        return dialogue.phrase("appointments", lines=lines)
    chosen = read_choice(dialogue, appointments)
    if len(appointments) == 1 and not read_wish(dialogue):
        chosen = appointments[0]
    if ending := _reminded_of(dialogue):
        chosen = next((each for each in appointments if each["starts_at"].endswith(ending)), None)
    if chosen and not _is_no_order(dialogue):
        return _cancel(chosen)
    return dialogue.phrase("which_to_cancel", lines=lines)


def _confirm_coming(dialogue: Dialogue, appointments: list[dict[str, Any]]) -> Answer:
    ending = _reminded_of(dialogue)
    if meant := next((each for each in appointments if each["starts_at"].endswith(ending)), None):
        return ToolCall("confirm_appointment", {"appointment_id": meant["appointment_id"]})
    return dialogue.phrase("not_standing" if ending else "no_appointments")


def _reminded_of(dialogue: Dialogue) -> str:
    """How `starts_at` ends for the reminder that the message answers, or ""."""
    quoted = re.match(r"\[In reply to .* (\d\d)/(\d\d) (?:at|às) (\d\d:\d\d)", dialogue.message)
    return "{1}-{0} {2}".format(*quoted.groups()) if quoted else ""


def confirm(dialogue: Dialogue, appointment: dict[str, Any]) -> Answer:
    return dialogue.phrase(appointment["status"], slot=_describe(dialogue, appointment))


def _is_no_order(dialogue: Dialogue) -> bool:
    """Nothing may change for "Is 10:30 free?", "How do I cancel?" or "Any, except the first"."""
    if dialogue.is_several:
        return True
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
    say(r"(?<=^\[)(voice note|audio), which", "cannot_hear"),
    say(r"(?<=^\[)location", "location"),
    say(r"(?<=^\[)(image|video|document|sticker|contact card|a message that)", "cannot_see"),
    transfer,
    withdraw,
    book_tapped_slot,
    say(REFUSAL, "unchanged"),
    call(WILL_COME, "list_my_appointments"),
    forget,
    remember,
    look_up_topic,
    say("reschedule|move my|remarcar|reagendar", "reschedule"),
    choose_from_last_list,
    call(CANCEL, "list_my_appointments"),
    call(rf"^(?!.*\b({BOOK})\b).*\b({MINE})", "list_my_appointments"),
    name_doctors,
    search,
    say("thanks|thank you|obrigad[oa]|valeu", "welcome"),
    look_up_question,
]
#: For a tool's result, by the tool's name.
REACTIONS: dict[str, Callable[[Dialogue, Any], Answer | None]] = {
    "list_free_slots": offer_or_book,
    "list_my_appointments": show_or_cancel,
    "book_slot": confirm,
    "cancel_appointment": confirm,
    "withdraw_request": lambda dialogue, _: dialogue.phrase("withdrawn"),
    "confirm_appointment": confirm,
    "search_clinic": knowledge.quote,
    "remember_fact": remember,
    "forget_fact": forget,
    "transfer_to_human": lambda dialogue, _: dialogue.phrase("transferred"),
}
#: The phrase for a failure whose text has these words.
CAUSES = {
    "phone number is hidden": "no_phone",
    "already with staff": "still_waiting",
    "approval was withdrawn": "stands",
    "approval expired": "expired",
}
#: Otherwise, by the tool that failed.
FAILURES = {
    "book_slot": "not_booked",
    "confirm_appointment": "not_standing",
    "cancel_appointment": "not_cancelled",
}
