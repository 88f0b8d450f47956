"""Which colleagues have a conversation open, so that two do not answer at once."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db import IntegrityError
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.utils import timezone

from ....db.transactions import writes
from ....models import Presence
from ...generic.model_admin import ThenaAdmin

#: Three of the heartbeats in `desk.js`, so that one which is late does not make a name flicker.
_LIFETIME = timedelta(seconds=30)


def colleagues_present(request: HttpRequest) -> QuerySet[Presence]:
    """Return everyone else's open pages. The caller narrows them to conversations in reach."""
    others = Presence.objects.exclude(user=request.user.pk).filter(expires_at__gt=timezone.now())
    return others.select_related("user").order_by("pk")


def presence_view(model_admin: ThenaAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    """Take a page's heartbeat, whose `state` is "reading", "typing" or "gone"."""
    model_admin.require_view_permission(request)
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    conversation = model_admin.get_object(request, object_id)
    with suppress(IntegrityError):  # It was deleted just now.
        _record(request.POST.get("state", ""), conversation=conversation, user=request.user)
    return HttpResponse()


@writes
def _record(state: str, **whose: Any) -> None:
    if state == "gone":  # Also for those whose browser could not say so.
        Presence.objects.filter(Q(**whose) | Q(expires_at__lt=timezone.now())).delete()
    else:
        columns = {"is_typing": state == "typing", "expires_at": timezone.now() + _LIFETIME}
        Presence.objects.update_or_create(defaults=columns, **whose)
