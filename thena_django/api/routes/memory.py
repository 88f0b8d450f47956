from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from ninja import Query, Router
from ninja import Status as Reply
from pydantic import BaseModel, Field

from ...audit import actions
from ...memory import MemoryScope, search
from ...memory.access import may_write
from ...memory.entries import read_string
from ...memory.index.ranking import MAX_LIMIT, Mode
from ...models import MemoryEntry
from ...models.access import visible_to
from ..access.auth import ApiRequest
from ..access.callers import Caller
from ..errors import Refusal, forbidden, not_found, or_errors
from ..output import Moment, Output
from ..pagination import Identifier, Page, Paging, RowId
from ..parser import Input

router = Router(tags=["memory"])

#: Nobody can edit what they cannot read.
_READ = ("view_memoryentry", "change_memoryentry")


class MemoryEntryOut(Output):
    """A memory entry. It belongs to one of a run, a conversation and a dataset."""

    id: int
    tenant: str
    run_id: UUID | None
    conversation_id: int | None
    dataset: str
    bucket: str = Field(examples=["memory", "tasks"])
    key: str
    text: str
    source: str
    written_by_run: UUID | None
    created_at: Moment
    updated_at: Moment
    expires_at: Moment | None


class MemoryQuery(Paging):
    run_id: UUID | None = None
    conversation_id: RowId | None = None
    dataset: Identifier | None = None
    key: Identifier | None = None
    tenant: Identifier | None = None
    bucket: Identifier | None = None


class ScopeIn(Input):
    tenant: str = ""
    session_id: str = Field("", description="For a contact's facts. Give this or `dataset`.")
    dataset: str = ""

    def scope(self) -> MemoryScope:
        return MemoryScope(tenant=self.tenant, session_id=self.session_id, dataset=self.dataset)


class MemoryEntryIn(ScopeIn):
    text: str
    key: str = ""
    source: str = ""
    expires_at: datetime | None = None


class MemoryEntryChangesIn(Input):
    """Changes to a memory entry. Only the fields that are sent change."""

    text: str = ""
    key: str = ""
    source: str = ""
    expires_at: datetime | None = Field(None, description="Null is never.")


class MemorySearchIn(ScopeIn):
    query: str
    limit: int = Field(5, ge=1, le=MAX_LIMIT)
    mode: Mode = "combined"


class MemoryHitOut(Output):
    id: int
    text: str
    key: str
    source: str
    score: float = Field(description="From 0 to 1, and comparable only within one search.")
    keyword_score: float | None = Field(description="BM25.")
    vector_score: float | None = Field(description="The cosine.")


class MemoryHitList(BaseModel):
    items: list[MemoryHitOut]


@router.get("/memory", response=or_errors({200: Page[MemoryEntryOut]}), url_name="memory")
def list_memory_entries(request: ApiRequest, query: Query[MemoryQuery]) -> Page[MemoryEntryOut]:
    """List memory entries, newest first, and expired ones too."""
    entries = _reach(request.auth, MemoryEntry.objects.all(), *_READ)
    wanted = query.model_dump(exclude={"cursor", "limit"}, exclude_none=True)
    return query.page(entries.filter(**wanted), MemoryEntryOut.model_validate)


@router.post(
    "/memory",
    response=or_errors({200: MemoryEntryOut, 201: MemoryEntryOut}, 409, 413),
    url_name="memory",
)
def add_memory_entry(request: ApiRequest, payload: MemoryEntryIn) -> Reply[MemoryEntryOut]:
    """Add a memory entry.

    200 if it replaced the entry with the same key or, with no key, the same text.
    """
    caller = request.auth
    caller.require("add_memoryentry")
    if not may_write(caller.user, scope := payload.scope()):
        raise forbidden("There is no such conversation or tenant within your reach.")
    text, key = read_string("text", payload.text), read_string("key", payload.key)
    same = scope.entries().filter(Q(key=key) if key else Q(key="", text=text, file="", row=None))
    replaces = same.exists()
    if replaces and not (caller.may("change_memoryentry") and visible_to(caller.user, same)):
        raise Refusal(409, "entry_exists", "There is such an entry, and you may not change it.")
    entry = actions.add_memory(
        caller.user,
        scope,
        text,
        key,
        source=payload.source,
        expires=payload.expires_at,
        replaces=replaces,
    )
    return Reply(200 if replaces else 201, MemoryEntryOut.model_validate(entry))


@router.post("/memory/search", response=or_errors({200: MemoryHitList}, 413))
def search_memory(request: ApiRequest, payload: MemorySearchIn) -> MemoryHitList:
    """Search memory as an agent would, best first.

    It is a POST, so that the query stays out of access logs.
    """
    request.auth.require(*_READ)
    if not (entries := _reach(request.auth, payload.scope().entries(), *_READ)).exists():
        return MemoryHitList(items=[])
    hits = search(payload.scope(), payload.query, payload.limit, mode=payload.mode)
    seen = set(entries.filter(pk__in=[hit.id for hit in hits]).values_list("pk", flat=True))
    return MemoryHitList(items=[MemoryHitOut.model_validate(hit) for hit in hits if hit.id in seen])


@router.get(
    "/memory/{entry_id}", response=or_errors({200: MemoryEntryOut}, 404), url_name="memory_entry"
)
def get_memory_entry(request: ApiRequest, entry_id: int) -> MemoryEntryOut:
    return MemoryEntryOut.model_validate(_find(request.auth, entry_id, *_READ))


@router.patch(
    "/memory/{entry_id}",
    response=or_errors({200: MemoryEntryOut}, 404, 413),
    url_name="memory_entry",
)
def edit_memory_entry(
    request: ApiRequest, entry_id: int, payload: MemoryEntryChangesIn
) -> MemoryEntryOut:
    """Edit a memory entry. A run's own note cannot be edited."""
    entry = _find(request.auth, entry_id, "change_memoryentry")
    changes: Any = payload.model_dump(exclude_unset=True)
    if "expires_at" in changes:
        changes["expires"] = changes.pop("expires_at")
    try:
        return MemoryEntryOut.model_validate(
            actions.edit_memory(request.auth.user, entry, **changes)
        )
    except MemoryEntry.DoesNotExist:
        raise not_found("memory entry") from None


@router.delete(
    "/memory/{entry_id}", response=or_errors({204: None}, 404, 409), url_name="memory_entry"
)
def delete_memory_entry(request: ApiRequest, entry_id: int) -> Reply[None]:
    actions.delete(request.auth.user, _find(request.auth, entry_id, "delete_memoryentry"))
    return Reply(204, None)


def _reach(caller: Caller, rows: QuerySet[MemoryEntry], *permissions: str) -> QuerySet[MemoryEntry]:
    return caller.reach(rows, *permissions).defer("vector")


def _find(caller: Caller, pk: int, *permissions: str) -> MemoryEntry:
    entries = MemoryEntry.objects.filter(pk=pk).defer("vector")
    return caller.find(entries, "memory entry", *permissions)
