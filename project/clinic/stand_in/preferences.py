"""Lasting preferences: heard in a message, and read back from the memory in the prompt."""

import re
from dataclasses import replace

from .dialogue import Dialogue
from .wishes import AFTERNOON, MORNING, Wish, read_wish

TIME, DOCTOR = "preferred_time", "preferred_doctor"
PARTS_OF_THE_DAY = {"mornings": MORNING, "afternoons": AFTERNOON}
PREFER = r"prefer|always|works? best|suits? me|prefiro|preferencia|sempre"


def heard(dialogue: Dialogue) -> dict[str, str]:
    """By key. "I prefer tomorrow morning" is a wish for one visit, and so is none."""
    if not dialogue.says(PREFER) or (wish := read_wish(dialogue)).day:
        return {}
    found = {}
    for name, times in PARTS_OF_THE_DAY.items():
        if times == (wish.from_time, wish.to_time):
            found[TIME] = name
    if wish.doctor and f"- {wish.doctor} (" in dialogue.prompt:
        found[DOCTOR] = wish.doctor
    return found


def remembered(dialogue: Dialogue) -> dict[str, str]:
    facts = re.findall(r"\] Prefers (.+) \(key: (\w+)\)$", dialogue.prompt, re.MULTILINE)
    return {key: value for value, key in facts if key in (TIME, DOCTOR)}


def relevant(dialogue: Dialogue, wish: Wish) -> dict[str, str]:
    """Those on which the wish is silent."""
    known = remembered(dialogue)
    if wish.from_time or wish.to_time or known.get(TIME) not in PARTS_OF_THE_DAY:
        known.pop(TIME, None)
    if wish.doctor:
        known.pop(DOCTOR, None)
    return known


def narrow(wish: Wish, preferences: dict[str, str]) -> Wish:
    if TIME in preferences:
        from_time, to_time = PARTS_OF_THE_DAY[preferences[TIME]]
        wish = replace(wish, from_time=from_time, to_time=to_time)
    return replace(wish, doctor=preferences.get(DOCTOR, wish.doctor))


def describe(dialogue: Dialogue, preferences: dict[str, str]) -> str:
    names = (
        dialogue.phrase(each) if each in PARTS_OF_THE_DAY else each for each in preferences.values()
    )
    return dialogue.phrase("and").join(names)
