"""Brings the passages of claimed rows in line with what the rows say now."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import Model

from ...db.errors import is_transient
from ...db.transactions import writes
from ...engine.errors import ProviderError
from ...engine.support.secrets import locate_error
from ...engine.wording import Code, text_of, with_code
from ...models import IndexedRow, MemoryEntry
from ..documents import passage_size
from ..embed import get_embedding, logger
from ..ingest import Difference, apply_difference, reembed
from ..merge import identity
from ..readers import Passage, Unreadable
from ..readers.extraction import MAX_SECONDS
from ..scope import MemoryScope
from .content import TEXT, Content, content_of
from .declaration import Unindexable
from .queue import Claim, Problem, claim_next

MAX_ATTEMPTS = 3


@dataclass
class Outcome:
    """How indexing one row went."""

    problems: list[Problem] = field(default_factory=list)
    retry: bool = False
    is_gone: bool = False


@dataclass
class _Part:
    """A row's text or one of its files, as it is to be stored."""

    digest: str = ""
    file: str = ""
    passages: list[Passage] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def index_due() -> None:
    """Do a worker's job until no row is due."""
    while claim := claim_next():
        work_on(claim)


def work_on(claim: Claim, *, force: bool = False) -> dict[IndexedRow, Outcome]:
    """Index, embed and release the claimed rows. With `force`, unchanged files are read too."""
    outcomes = _index_all(claim, force)
    _embed(claim, outcomes)
    for state, outcome in outcomes.items():
        if outcome.is_gone:
            claim.forget(state)
            continue
        claim.release(state, outcome.problems, retry=outcome.retry)
        for each in outcome.problems:
            if each not in (state.problems or ()):
                logger.warning("Indexing %s in %r: %s", state, state.dataset, describe(each))
    return outcomes


def describe(problem: Problem) -> str:
    return f"{problem['file']}: {problem['text']}" if problem["file"] else problem["text"]


def cause_of(error: Exception) -> str:
    """Say what went wrong, without the text of the site's error, which may quote a person."""
    if isinstance(error, Unindexable | Unreadable):
        return text_of(error)
    return Code.ROW_RAISED(error=locate_error(error))


def _problem(text: str, file: str = "") -> Problem:
    return with_code("text", text) | {"file": file}


def _index_all(claim: Claim, force: bool) -> dict[IndexedRow, Outcome]:
    outcomes = {}
    for state in claim.rows:
        if state.attempts >= MAX_ATTEMPTS:
            _store(claim, state, state.tenant, {})
            outcomes[state] = Outcome([_problem(Code.FILE_GIVEN_UP(attempts=MAX_ATTEMPTS))])
    rest = [each for each in claim.rows if each not in outcomes]
    try:
        rows = claim.declaration.fetch(each.key for each in rest)
    except Exception as error:  # Their passages stay, since no search can confirm them either.
        return outcomes | {each: Outcome([_problem(cause_of(error))], retry=True) for each in rest}
    # Those with files go last, so that a new price does not wait for another row's manual.
    for state in sorted(rest, key=lambda each: len(each.parts) != 1):
        claim.renew()
        outcomes[state] = _index(claim, state, rows.get(state.key), force)
    return outcomes


def _index(claim: Claim, state: IndexedRow, row: Model | None, force: bool) -> Outcome:
    if row is None:
        _store(claim, state, None, {})
        return Outcome(is_gone=True)
    tenant = None
    try:
        tenant = claim.declaration.tenant_of(row)
        content = content_of(claim.declaration, row, tenant)
    except Exception as error:
        if not is_transient(error):  # What it said before may be untrue now.
            _store(claim, state, tenant, {})
        return Outcome([_problem(cause_of(error))], retry=True)
    stored = _stored_passages(state, tenant)
    parts = {name: _read(claim, state, content, name, stored, force) for name in content.parts}
    _store(claim, state, tenant, parts)
    problems = [problem for part in parts.values() for problem in part.problems]
    return Outcome(problems, retry=not all(part.digest for part in parts.values()))


def _stored_passages(state: IndexedRow, tenant: str | None) -> dict[int, Passage]:
    rows = state.passages().filter(tenant=tenant).values_list("pk", *Passage._fields)
    return {pk: Passage(*values) for pk, *values in rows}


def _read(
    claim: Claim,
    state: IndexedRow,
    content: Content,
    name: str,
    stored: dict[int, Passage],
    force: bool,
) -> _Part:
    """Return a part's passages. One with no digest could not be read, and is tried again."""
    before = state.parts.get(name, {"digest": None, "file": None, "ids": [], "problems": []})
    kept = [stored[pk] for pk in before["ids"] if pk in stored]
    part = _Part(file=content.files[name].name if name != TEXT else "")

    def note(text: str) -> None:
        part.problems.append(_problem(text, content.file_name(name)))

    try:
        part.digest = content.digest(name)
        if part.digest == before["digest"] and len(kept) == len(before["ids"]) and not force:
            return _Part(part.digest, part.file, kept, before["problems"])
        if name != TEXT:
            claim.renew(MAX_SECONDS)
        part.passages = content.passages(name, passage_size(), note)
    except Unreadable as error:
        note(cause_of(error))
    except FileNotFoundError:
        note(Code.ROW_FILE_MISSING())
        part.digest = ""
    except Exception as error:  # Each storage has errors of its own.
        note(cause_of(error))
        part.digest = ""
        if part.file and part.file == before["file"]:
            part.passages = kept
    return part


@writes
def _store(claim: Claim, state: IndexedRow, tenant: str | None, parts: dict[str, _Part]) -> None:
    if not claim.held(state).select_for_update().values_list("pk"):
        return
    # A passage never changes tenant: it is deleted, and added anew.
    state.passages().exclude(tenant=tenant).delete()
    ids = {}
    if tenant is not None:
        wanted = {identity(each): each for part in parts.values() for each in part.passages}
        stored = _stored_passages(state, tenant)
        if set(wanted.values()) != set(stored.values()):
            scope = MemoryScope(tenant=tenant, dataset=state.dataset)
            apply_difference(scope, Difference.between(stored, wanted), row=str(state))
            stored = _stored_passages(state, tenant)
        ids = {identity(passage): pk for pk, passage in stored.items()}
    summary: dict[str, Any] = {
        name: {
            "digest": part.digest,
            "file": part.file,
            "ids": list(dict.fromkeys(ids[identity(each)] for each in part.passages)),
            "problems": part.problems,
        }
        for name, part in parts.items()
    }
    claim.held(state).update(tenant=tenant, parts=summary)


def _embed(claim: Claim, outcomes: dict[IndexedRow, Outcome]) -> None:
    if not (embedding := get_embedding()):
        return
    names = [str(each) for each in claim.rows]
    entries = MemoryEntry.objects.filter(dataset=claim.declaration.dataset, row__in=names)
    lacking = entries.exclude(embedded_with__startswith=embedding.label_prefix)
    if not lacking.exists():
        return
    try:
        if embedding.is_resting:  # Or each batch would wait for the same timeout.
            raise ProviderError(Code.ROW_EMBEDDER_RESTING())
        with embedding.noting_failure():
            for _ in reembed(embedding, lacking):
                claim.renew()
    except ProviderError as error:
        left = set(lacking.values_list("row", flat=True))
        for state, outcome in outcomes.items():
            if str(state) in left:
                outcome.problems.append(_problem(Code.FILE_NOT_EMBEDDED(cause=error.summary)))
                outcome.retry = True
