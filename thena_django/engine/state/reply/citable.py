"""The sources that an answer may cite: those that its run, or its history, has retrieved.

Each is stored in the `rich` of the message that brought it, so it lasts as that message does.
"""

from ...citations import StoredCitation, cited_ids
from ..transcript import History

CITABLE = "citable"
MAX_CITATIONS = 10


def citable_in(history: History) -> dict[str, StoredCitation]:
    """Return the sources by id, with those of the run's other branches and sub-workflows."""
    return {
        id: source
        for entry in history.with_whole_run()
        if entry.rich
        for id, source in entry.rich.get(CITABLE, {}).items()
    }


def cited_by(text: str, history: History) -> dict[str, StoredCitation]:
    """Return the sources that the text's markers name. Any other marker counts for nothing."""
    citable = citable_in(history)
    ids = [id for id in cited_ids(text) if id in citable] if citable else []
    return {id: citable[id] for id in ids[:MAX_CITATIONS]}
