from collections import Counter
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from ninja import Router
from pydantic import Field, StrictInt

from ...conf import get_settings
from ...engine.errors import InvalidInput
from ...execution.erasing import erase
from ...models import Conversation, Run
from ...models.access import visible_to
from ...models.contact import phone_key
from ...models.transactions import writes
from ..auth import ApiRequest
from ..callers import Caller
from ..errors import forbidden, or_errors
from ..filters import Identifier, with_phone
from ..output import Output
from ..parsing import Input

router = Router(tags=["privacy"])


class PersonIn(Input):
    """Whatever matches any of the first three is erased."""

    session_id: Identifier | None = None
    phone_number: Identifier | None = None
    user_id: StrictInt | Identifier | None = None
    tenant: Identifier | None = Field(None, description="Without it, every tenant is searched.")


class Erased(Output):
    deleted: dict[str, int] = Field(description="The number of rows, by model.")


@router.post("/erase", response=or_errors({200: Erased}, 413), url_name="erase")
def erase_person(request: ApiRequest, payload: PersonIn) -> Erased:
    """Delete all that is stored about a person. A run in flight is cut."""
    request.auth.require("delete_conversation")
    request.auth.require("delete_run")
    if not (payload.session_id or payload.phone_number or payload.user_id is not None):
        raise InvalidInput("Give a session_id, a phone_number or a user_id.")
    if payload.phone_number and not phone_key(payload.phone_number):
        raise InvalidInput("phone_number has no digits.")
    return Erased(deleted=_erase(request.auth, payload, _find_user(payload.user_id)))


def _find_user(user_id: int | str | None) -> Any:
    if user_id is None:
        return None
    model = get_user_model()
    try:
        return model._default_manager.get(pk=user_id)
    except (model.DoesNotExist, ValidationError, ValueError):
        raise InvalidInput("user_id is no user's primary key.") from None


@writes
def _erase(caller: Caller, person: PersonIn, user: Any) -> Counter[str]:
    who = {"session_id": person.session_id, "phone_number": person.phone_number, "user": user}
    if get_settings().ACCESS_POLICY is None:
        return erase(**who, tenant=person.tenant)
    tenants = _tenants_in_reach(caller, _rows_about(person, user))
    return sum((erase(**who, tenant=tenant) for tenant in tenants), Counter())


def _tenants_in_reach(caller: Caller, groups: list[QuerySet[Any]]) -> list[str]:
    """Other tenants are passed over in silence: that the person is known there is private."""
    reached = [visible_to(caller.user, rows) for rows in groups]
    tenants = {tenant for rows in reached for tenant in rows.values_list("tenant", flat=True)}
    for rows, allowed in zip(groups, reached, strict=True):
        if rows.filter(tenant__in=tenants).exclude(pk__in=allowed.values("pk")).exists():
            raise forbidden("The access policy hides part of this person's data from you.")
    return sorted(tenants)


def _rows_about(person: PersonIn, user: Any) -> list[QuerySet[Any]]:
    """The runs and the conversations that `erase` would delete."""
    within = Q() if person.tenant is None else Q(tenant=person.tenant)
    runs, conversations = Run.objects.filter(within), Conversation.objects.filter(within)
    theirs = _matching(runs, person, user)
    conversations = conversations.filter(
        _matching(conversations, person, user)
        | Q(pk__in=runs.filter(theirs).values("conversation"))
    )
    return [runs.filter(theirs | Q(conversation__in=conversations)), conversations]


def _matching(rows: QuerySet[Any], person: PersonIn, user: Any) -> Q:
    matches = Q(user=user) if user else Q(pk__in=[])
    if person.session_id:
        matches |= Q(session_id=person.session_id)
    if person.phone_number:
        matches |= Q(pk__in=with_phone(rows, person.phone_number).values("pk"))
    return matches
