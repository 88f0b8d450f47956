"""Reads a doctor, a day, a time or a place in a list out of English or Portuguese."""

import re
from dataclasses import asdict, dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from django.utils import timezone

from .dialogue import Dialogue, simplify
from .phrases import WEEKDAYS

SPECIALTIES = {
    "Cardiology": r"cardio\w*|heart|coracao",
    "Dermatology": r"dermat\w*|skin|pele",
    "General practice": r"general|gp|geral|clinico|check-?up",
}
DAYS_FROM_TODAY = {
    "day after tomorrow|depois de amanha": 2,
    "tomorrow|amanha": 1,
    "today|hoje": 0,
}
MONTHS = [
    "jan|january|janeiro",
    "feb|february|fevereiro",
    "mar|march|marco",
    "apr|april|abril",
    "may|maio",
    "jun|june|junho",
    "jul|july|julho",
    "aug|august|agosto",
    "sep|september|setembro",
    "oct|october|outubro",
    "nov|november|novembro",
    "dec|december|dezembro",
]
# "Segunda" alone is Monday; "a segunda" is the second one.
ORDINALS = [
    "first|1st|primeir[oa]",
    "second|2nd|segundo|a segunda",
    "third|3rd|terceir[oa]",
    "fourth|4th|quarto|a quarta",
    "fifth|5th|quinto|a quinta",
]
MORNING, AFTERNOON = (None, time(11, 59)), (time(12), None)
_CLOCK = re.compile(
    r"\b(?:(?P<word>at|as|after|before|from|depois das|apos as|antes das|partir das) )?"
    r"(?P<hour>\d{1,2})(?P<mark>[:h](?P<minute>[0-5]\d)|h)? ?(?P<half>am|pm)?\b(?![/-])"
)
_PART_OF_THE_DAY = re.compile(
    r"\b(?<!good )(?<!boa )(?:(?P<early>morning|manha)|afternoon|tarde)s?\b"
)
_NUMBER = re.compile(r"\W*(?:[a-z]+\W+){0,4}(\d)(?:\W+(?:please|por favor))?\W*")


class NoSuchDay(ValueError):
    """Such as 31/02."""


@dataclass(frozen=True)
class Wish:
    """Its fields are the arguments of `list_free_slots`."""

    doctor: str | None
    day: date | None
    from_time: time | None
    to_time: time | None

    def __bool__(self) -> bool:
        return bool(self.as_arguments())

    @property
    def is_exact(self) -> bool:
        return self.from_time is not None and self.from_time == self.to_time

    def as_arguments(self) -> dict[str, str]:
        return {name: str(value) for name, value in asdict(self).items() if value is not None}

    def allows(self, slot: dict[str, Any]) -> bool:
        at = datetime.fromisoformat(slot["starts_at"])
        return (
            self.doctor in (None, slot["doctor"], slot["specialty"])
            and self.day in (None, at.date())
            and (self.from_time or time.min) <= at.time() <= (self.to_time or time.max)
        )


def read_wish(dialogue: Dialogue) -> Wish:
    return Wish(_doctor(dialogue), _day(dialogue), *_times(dialogue))


def read_choice(dialogue: Dialogue, options: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The one option that the message points at, by its place or by what sets it apart."""
    wish = read_wish(dialogue)
    fitting = [option for option in options if wish.allows(option)]
    if not wish and (number := _NUMBER.fullmatch(dialogue.text)):
        return dict(enumerate(options, 1)).get(int(number[1]))
    for place, words in enumerate(ORDINALS):
        if dialogue.says(words):
            return dict(enumerate(fitting)).get(place)
    if fitting and dialogue.says("last|ultim[oa]"):
        return fitting[-1]
    is_pointed_at = wish or dialogue.says("yes|ok|okay|sure|it|that|sim|pode|ess[ea]|isso")
    return fitting[0] if is_pointed_at and len(fitting) == 1 else None


def doctors_in(prompt: str) -> list[tuple[str, str]]:
    return re.findall(r"^- (?!\[)(.+) \((.+)\)$", prompt, re.MULTILINE)


def _doctor(dialogue: Dialogue) -> str | None:
    for name, specialty in doctors_in(dialogue.prompt):
        if any(map(dialogue.says, re.findall(r"[a-z]{4,}", simplify(name)))):
            return name
        if dialogue.says(SPECIALTIES.get(specialty) or re.escape(simplify(specialty))):
            return specialty
    # One who does not work here, so that the search finds nothing rather than someone else.
    stranger = re.search(r"\b(?:dra?|doutora?)\b\.? ([a-z]+)", dialogue.text)
    return stranger[1] if stranger else None


def _day(dialogue: Dialogue) -> date | None:
    told = re.search(r"\d{4}-\d\d-\d\d", dialogue.prompt)  # Staff's version may have no date.
    today = date.fromisoformat(told[0]) if told else timezone.localdate()
    try:
        if written := _written_date(dialogue.text, today):
            return written
    except ValueError:
        raise NoSuchDay from None
    for words, days in DAYS_FROM_TODAY.items():
        if dialogue.says(words):
            return today + timedelta(days)
    for weekday, (english, portuguese) in enumerate(zip(*WEEKDAYS.values(), strict=True)):
        name = simplify(portuguese)
        if dialogue.says(rf"{english.lower()}|(?<!\ba ){name}|{name}.feira"):
            return today + timedelta((weekday - today.weekday() - 1) % 7 + 1)
    return None


def _written_date(text: str, today: date) -> date | None:
    if found := re.search(r"\b\d{4}-\d\d-\d\d\b", text):
        return date.fromisoformat(found[0])
    if found := re.search(r"\b(\d\d?)/(\d\d?)\b", text):
        return _next(today, int(found[1]), int(found[2]))
    for month, name in enumerate(MONTHS, 1):
        day = r"(\d\d?)(?:st|nd|rd|th)?"
        if found := re.search(rf"\b{day} (?:de |of )?(?:{name})\b|\b(?:{name}) {day}\b", text):
            return _next(today, int(found[1] or found[2]), month)
    return None


def _next(today: date, day: int, month: int) -> date:
    return date(today.year + ((month, day) < (today.month, today.day)), month, day)


def _times(dialogue: Dialogue) -> tuple[time | None, time | None]:
    for found in _CLOCK.finditer(dialogue.text):
        word, hour = found["word"] or "", int(found["hour"])
        if hour < 24 and (word or found["mark"] or found["half"]):
            # The clinic is closed at three in the morning, so "at 3" is in the afternoon.
            is_afternoon = hour < 12 and (found["half"] or ("pm" if hour < 8 else "am")) == "pm"
            at = time(hour + 12 * is_afternoon, int(found["minute"] or 0))
            if word in ("before", "antes das"):
                return None, at
            return at, (at if word in ("", "at", "as") else None)
    # The first that is named, as in "afternoons rather than mornings".
    if part := _PART_OF_THE_DAY.search(dialogue.text):
        return MORNING if part["early"] else AFTERNOON
    return None, None
