from uuid import UUID

from ninja import Query, Router
from pydantic import Field

from ...models import MemoryEntry
from ..auth import ApiRequest
from ..errors import or_errors
from ..filters import Identifier
from ..output import Moment, Output
from ..paging import Page, Paging

router = Router(tags=["memory"])


class MemoryEntryOut(Output):
    id: int
    tenant: str
    run_id: UUID | None
    bucket: str = Field(examples=["memory", "tasks"])
    text: str
    created_at: Moment


class MemoryQuery(Paging):
    run_id: UUID | None = None
    tenant: Identifier | None = None
    bucket: Identifier | None = None


@router.get("/memory", response=or_errors({200: Page[MemoryEntryOut]}), url_name="memory")
def list_memory(request: ApiRequest, query: Query[MemoryQuery]) -> Page[MemoryEntryOut]:
    """Newest first."""
    entries = request.auth.reach(MemoryEntry.objects.all(), "view_memoryentry")
    wanted = query.model_dump(include={"run_id", "tenant", "bucket"}, exclude_none=True)
    return query.page(entries.filter(**wanted), MemoryEntryOut.model_validate)
