import inspect

from ninja import Router
from pydantic import Field

from ...engine.definition.registry import Registration, registry
from ..access.auth import ApiRequest
from ..access.runs import READ
from ..errors import or_errors
from ..output import Output
from ..pagination import Page
from ..start_run import open_workflows

router = Router(tags=["workflows"])


class WorkflowOut(Output):
    name: str
    allow_users: bool = Field(description="Whether any signed-in user may start it.")
    description: str | None = Field(None, description="Its docstring. Null for an ordinary user.")


@router.get("/workflows", response=or_errors({200: Page[WorkflowOut]}), url_name="workflows")
def list_workflows(request: ApiRequest) -> Page[WorkflowOut]:
    """List workflows by name, on one page. An ordinary user gets those that they may start."""
    if request.auth.may(*READ):
        items = [_in_full(registry[name]) for name in sorted(registry)]
    else:
        items = [WorkflowOut.model_validate(registry[name]) for name in open_workflows()]
    return Page(items=items, next_cursor=None)


def _in_full(each: Registration) -> WorkflowOut:
    description = inspect.cleandoc(each.workflow.__doc__ or "")
    return WorkflowOut(name=each.name, allow_users=each.allow_users, description=description)
