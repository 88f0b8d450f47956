from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, Q
from ninja import Router
from pydantic import Field, StrictInt

from ...audit import actions
from ...conf import get_settings
from ...engine.errors import InvalidInput
from ...models import Conversation, Run
from ...models.access import visible_to
from ..access.auth import ApiRequest
from ..access.callers import Caller
from ..errors import forbidden, or_errors
from ..output import Output
from ..pagination import Identifier
from ..parser import Input

router = Router(tags=["privacy"])


class ErasureIn(Input):
    """The person to erase. Whatever matches any of the first four is erased."""

    session_id: Identifier | None = None
    phone_number: Identifier | None = None
    user_id: StrictInt | Identifier | None = None
    person_id: Identifier | None = Field(None, description="A web chat's `Identity.id`.")
    tenant: Identifier | None = Field(None, description="Without it, every tenant is searched.")


class ErasureOut(Output):
    deleted: dict[str, int] = Field(description="The number of rows, by model.")


@router.post("/erase", response=or_errors({200: ErasureOut}, 409, 413), url_name="erase")
def erase_person(request: ApiRequest, payload: ErasureIn) -> ErasureOut:
    """Delete all that is stored about a person. A run in flight is cut."""
    request.auth.require("delete_conversation")
    request.auth.require("delete_run")
    is_named = payload.session_id or payload.phone_number or payload.person_id
    if not (is_named or payload.user_id is not None):
        raise InvalidInput("Give a session_id, a phone_number or a user_id, or a chat's person_id.")
    _check_reach(request.auth, payload.tenant)
    who = payload.model_dump(exclude={"user_id"})
    return ErasureOut(
        deleted=actions.erase(request.auth.user, **who, user=_find_user(payload.user_id))
    )


def _find_user(user_id: int | str | None) -> Any:
    if user_id is None:
        return None
    model = get_user_model()
    try:
        return model._default_manager.get(pk=user_id)
    except (model.DoesNotExist, ValidationError, ValueError):
        raise InvalidInput("user_id is no user's primary key.") from None


def _check_reach(caller: Caller, tenant: str | None) -> None:
    """Refuse a caller who cannot reach every row that the erasure might touch.

    `erase` follows a person wherever they appear. The answer does not depend on the person: that
    another tenant knows them is private.
    """
    if get_settings().ACCESS_POLICY is None:
        return
    within = Q() if tenant is None else Q(tenant=tenant)
    groups = [Run.objects.filter(within), Conversation.objects.filter(within)]
    is_any_hidden = any(_hidden(caller, rows).exists() for rows in groups)
    # With no row to judge, nothing shows that the tenant is theirs.
    if is_any_hidden or not any(rows.exists() for rows in groups):
        raise forbidden(
            "Give a tenant that has runs or conversations, and of which the access policy "
            "lets you reach all."
        )


def _hidden(caller: Caller, rows: Any) -> Any:
    same_row = rows.model.objects.filter(pk=OuterRef("pk"))
    return rows.filter(~Exists(visible_to(caller.user, same_row)))
