"""What a run could not answer. It is kept in the position until the attempt's end stores it."""

from ..ambient import current_session, current_tenant
from ..support.values import clean_text
from .scope import current_scope

MAX_QUERY_LENGTH = 300
#: For each cause. A step that searches in a loop would otherwise fill the list.
MAX_NOTES = 5
#: The cause of a search whose hits no answer has cited so far.
UNCITED = "uncited"


def note_unanswered(cause: str, query: str, dataset: str = "") -> None:
    """Note a search that gave no answer, or a hand-off. Outside a run it does nothing."""
    scope = current_scope.get()
    # One made under another's ambient values would not go when that person is erased.
    if scope is None or scope.run.owner != (current_tenant(), current_session()):
        return
    query = " ".join(clean_text(query).split())[:MAX_QUERY_LENGTH]
    note = {"cause": cause, "query": query, "dataset": dataset}
    notes = scope.run.unanswered
    if note not in notes and sum(each["cause"] == cause for each in notes) < MAX_NOTES:
        notes.append(note)


def without_uncited(notes: list[dict[str, str]]) -> list[dict[str, str]]:
    return [note for note in notes if note["cause"] != UNCITED]
