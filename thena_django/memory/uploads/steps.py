"""What a worker does to a document. Each write is fenced by the epoch of its claim."""

from collections.abc import Iterator
from typing import Any

from ...db.clock import database_now
from ...db.compiled import compiled_query
from ...db.transactions import writes
from ...engine.errors import ProviderError
from ...engine.wording import Code, text_of, with_code
from ...models import Document
from ...models.knowledge.document import DocumentQuerySet
from ..documents import passage_size
from ..embed import get_embedding, logger
from ..ingest import ingest, reembed
from ..readers import Passage, Unreadable, read_bytes
from ..scope import MemoryScope

LEASE_SECONDS = 60
RETRY_SECONDS = 60
MAX_ATTEMPTS = 3
Status = Document.Status


def claim() -> Document | None:
    # Most polls find nothing, and those should not take SQLite's one lock for writing.
    return _claim_first(_due()) if _first_due() else None


def _due() -> DocumentQuerySet:
    return Document.objects.filter(due_at__lte=database_now()).order_by("due_at", "pk")


@compiled_query
def _first_due() -> Any:
    return _due().values("id")[:1]


@writes
def _claim_first(due: DocumentQuerySet) -> Document | None:
    free = due.defer("upload").select_for_update(skip_locked=True, no_key=True)
    if document := free.first():
        document.epoch += 1
        # A crash cannot be recorded when it happens, so each claim counts as one in advance.
        document.attempts += 1
        document.due_at = database_now(LEASE_SECONDS)
        if document.status == Status.QUEUED:
            document.status = Status.READING
        document.save(update_fields=["epoch", "attempts", "due_at", "status"])
    return document


def renew(document: Document) -> None:
    _held(document).update(due_at=database_now(LEASE_SECONDS))


def hand_back(document: Document) -> None:
    """Let another worker go on at once, without counting this attempt."""
    _held(document).update(
        due_at=database_now(), epoch=document.epoch + 1, attempts=document.attempts - 1
    )


def work_on(document: Document) -> None:
    """Read and embed a claimed document, until it is done or the claim is lost."""
    if document.status == Status.READING:
        _read(document)
    if not _held(document).filter(status=Status.EMBEDDING).exists():
        return
    try:
        for percent in _embed(document):
            if not _held(document).update(percent_embedded=percent):
                return
    except ProviderError as error:
        logger.warning("Document %s is found by keyword alone. %s", document.pk, error.summary)
        problems = [*_warnings(document), _problem(Code.FILE_NOT_EMBEDDED(cause=error.summary))]
        if error.transient:
            _held(document).release(Status.EMBEDDING, problems, RETRY_SECONDS)
        else:
            _held(document).release(Status.READY, problems)
    else:
        _held(document).release(Status.READY, _warnings(document))


def _held(document: Document) -> DocumentQuerySet:
    return Document.objects.filter(pk=document.pk, epoch=document.epoch)


def _problem(said: object) -> dict[str, object]:
    return with_code("text", text_of(said))


def _warnings(document: Document) -> list[dict[str, object]]:
    """Return its problems, without an earlier failure of the embedder."""
    code = Code.FILE_NOT_EMBEDDED.name.lower()
    return [each for each in document.problems if (each["coded_text"] or {}).get("code") != code]


def _read(document: Document) -> None:
    if (content := _held(document).values_list("upload", flat=True).first()) is None:
        return
    try:
        if document.attempts > MAX_ATTEMPTS:
            raise Unreadable(Code.FILE_GIVEN_UP(attempts=MAX_ATTEMPTS))
        passages = read_bytes(
            document.upload_name,
            bytes(content),
            passage_size(),
            warn=lambda text: document.problems.append(_problem(text)),
        )
    except Unreadable as error:
        _held(document).release(Status.FAILED, [_problem(error)])
    else:
        _store(document, [p._replace(title=p.title or document.upload_name) for p in passages])


@writes
def _store(document: Document, passages: list[Passage]) -> None:
    (scope := MemoryScope.of(document)).lock()
    if _held(document).update(
        status=Status.EMBEDDING, upload=None, percent_embedded=0, problems=document.problems
    ):
        ingest(scope, {document.name: passages}, keep_edits=True, origin=Document.Origin.UPLOAD)


def _embed(document: Document) -> Iterator[int]:
    if embedding := get_embedding():
        for done, total in reembed(embedding, document.passages()):
            yield 100 * done // total
