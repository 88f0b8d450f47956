"""Finding a contact or a run from what someone at the front desk would type."""

import re
import unicodedata
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from ...models import Conversation, Run
from ...models.access import visible_to
from ...models.contact_columns import MAX_LENGTH, phone_key
from ...phones import digit_spellings, phone_digits

_PHONE = re.compile(r"(?:tel:|whatsapp:|(?:https?://)?wa\.me/)?[\d\s()+./\u2010-\u2015-]+(?:@\S+)?")
_SHORT_ID = re.compile(r"(?:\S+ )?#?([0-9a-f]{8})", re.IGNORECASE)
_ACCENTED = ("aáàâãäå", "eéèêë", "iíìîï", "oóòôõöø", "uúùûü", "cç", "nñ", "yýÿ")
_ANY_ACCENT = {letters[0]: f"[{letters}{letters.upper()}]" for letters in _ACCENTED}
#: A phone's keyboard types one of these, and a computer's another.
_ANY_MARK = {
    mark: f"[{marks}]" for marks in ("'\u2018\u2019\u02bc`", "-\u2010\u2013") for mark in marks
}
#: The start of a Brazilian mobile, whose ninth digit WhatsApp often leaves out.
_WITH_NINTH_DIGIT = re.compile(r"(?:(?:55)?(\d\d))?9([6-9]\d{2,7})")
_KEY_DIGITS = 8
#: An area code and a number have at least these. What comes before is dialled in too many ways.
_NATIONAL_DIGITS = 10
_COUNTRY_DIGITS = 2
_MAX_DIGITS = 20
_MAX_FOUND = 500
RECENT_RUNS = 10_000


def clean_term(term: str) -> str:
    """Normalise and shorten a search term.

    Numbers copied from a chat come wrapped in invisible direction marks.
    """
    text = unicodedata.normalize("NFKC", term[: MAX_LENGTH * 2])
    return "".join(c for c in text if unicodedata.category(c) not in ("Cf", "Cs")).strip()[
        :MAX_LENGTH
    ]


def search_conversations(conversations: QuerySet[Any], term: str) -> QuerySet[Any]:
    if not (term := clean_term(term)):
        return conversations
    return conversations.filter(_contact_matches(conversations, term))


def search_runs(runs: QuerySet[Run], term: str, user: Any) -> QuerySet[Run]:
    if not (term := clean_term(term)):
        return runs
    # An id and a phone name one thing, so the first that finds something ends the search.
    if _is_whole_phone(term):
        by_phone = runs.filter(_phone_matches(Run.objects.all(), term))
        if by_phone.exists():
            return by_phone
    if ids := _ids_like(term):
        return runs.filter(pk__in=ids)
    return runs.filter(_text_matches(runs, term, user))


def _text_matches(runs: QuerySet[Run], term: str, user: Any) -> Q:
    # Text has no index, so it is looked for among conversations, which are far fewer than runs.
    conversations = visible_to(user, Conversation.objects.all())
    found = search_conversations(conversations, term).order_by("-last_active_at")
    matches = Q(conversation__in=list(found.values_list("pk", flat=True)[:_MAX_FOUND]))
    # A run may have no conversation, or a name that its conversation no longer has.
    ids = Run.objects.order_by("-pk").values_list("pk", flat=True)
    recent = Q(pk__gte=ids[RECENT_RUNS : RECENT_RUNS + 1].first() or UUID(int=0))
    return matches | (Q(conversation=None) | recent) & _contact_matches(runs, term)


def run_matches(user: Any, term: str) -> Q:
    """Build a filter for rows whose `run` is one of the latest that the term finds."""
    found = search_runs(visible_to(user, Run.objects.all()), term, user).order_by("-pk")
    return Q(run__in=list(found.values_list("pk", flat=True)[:_MAX_FOUND]))


def _ids_like(term: str) -> list[UUID]:
    ids = Run.objects.values_list("pk", flat=True)
    if short := _SHORT_ID.fullmatch(term):
        return list(ids.filter(id__endswith=short[1].lower()))
    try:
        return list(ids.filter(pk=UUID(term)))
    except ValueError:
        return []


def _contact_matches(rows: QuerySet[Any], term: str) -> Q:
    if _is_whole_phone(term):
        exact = _phone_matches(rows, term)
        return (exact if rows.filter(exact).exists() else _phone_contains(term)) | Q(
            session_id=term
        )
    words = Q(*(_word_matches(rows, word) for word in term.split()[:8]))
    return words | Q(session_id__contains=term)


def _word_matches(rows: QuerySet[Any], word: str) -> Q:
    if not (_PHONE.fullmatch(word) and _digits_of(word)):
        return Q(contact_name__iregex=_ignoring_accents(word))
    matches = Q(contact_name__contains=word) | _phone_contains(word)
    return matches | _phone_matches(rows, word) if _is_whole_phone(word) else matches


def _phone_contains(part: str) -> Q:
    """Build a filter for phones with these digits in a row, whatever stands between them."""
    digits = _digits_of(part)[:_MAX_DIGITS]
    start = "^[^0-9]*" if part.startswith("+") else ""
    pattern = start + "[^0-9]*".join(digits)
    if found := _WITH_NINTH_DIGIT.fullmatch(digits):
        area, rest = found[1] or "[0-9]{2}", found[2]
        pattern += f"|^[+]?55{area}{rest}[0-9]{{{_KEY_DIGITS - len(rest)}}}$"
        digits = rest
    # These rule out most rows, at a fraction of what the pattern costs.
    has_each = [Q(phone_number__contains=digit) for digit in dict.fromkeys(reversed(digits))]
    return Q(*has_each, Q(phone_number__regex=pattern))


def _ignoring_accents(word: str) -> str:
    def pattern(character: str) -> str:
        plain = unicodedata.normalize("NFD", character)[0].lower()
        return _ANY_ACCENT.get(plain) or _ANY_MARK.get(plain) or re.escape(character)

    return "".join(map(pattern, word))


def _digits_of(term: str) -> str:
    return phone_digits(term.partition("@")[0])


def _is_whole_phone(term: str) -> bool:
    return bool(_PHONE.fullmatch(term)) and len(_digits_of(term)) >= _KEY_DIGITS


def _phone_matches(rows: QuerySet[Any], term: str) -> Q:
    digits = _digits_of(term)
    alike = rows.order_by().filter(phone_key=phone_key(digits))
    spellings = alike.values_list("phone_number", flat=True).distinct()
    same = [spelling for spelling in spellings if _is_phone_match(digits, phone_digits(spelling))]
    return Q(phone_key=phone_key(digits), phone_number__in=same)


def _is_phone_match(typed: str, stored: str) -> bool:
    """Return whether, in some spelling of each, two numbers agree as far as both go."""
    return any(
        other.endswith(one) or one.endswith(_national(other))
        for one in digit_spellings(typed.lstrip("0"))
        for other in digit_spellings(stored.lstrip("0"))
    )


def _national(digits: str) -> str:
    return digits[-max(_NATIONAL_DIGITS, len(digits) - _COUNTRY_DIGITS) :]
