"""The NinjaAPI, with every router on it."""

from typing import Any

from django.core.signals import got_request_exception
from django.http import HttpRequest, HttpResponse
from django.utils.log import log_response
from ninja import NinjaAPI
from ninja.operation import Operation

from .access.auth import ApiKey, Session, note_refusal
from .errors import refusal_for, server_error
from .parser import BodyParser
from .routes import (
    approvals,
    conversations,
    erasure,
    events,
    inboxes,
    memory,
    messages,
    ratings,
    runs,
    steps,
    takeover,
    workers,
    workflows,
)
from .schema import with_public_names


class ThenaAPI(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        # Generated clients name their methods by it, so it must not follow our modules.
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> Any:
        return with_public_names(super().get_openapi_schema(**options))

    def on_exception(self, request: HttpRequest, exc: Any) -> HttpResponse:
        refusal = refusal_for(exc) or server_error()
        note_refusal(request, refusal)
        response = refusal.as_response()
        if refusal.status == 500:  # Reported as Django would, for the site's mail and trackers.
            got_request_exception.send(sender=None, request=request)
        if refusal.status >= 500:
            about = (response.reason_phrase, request.path)
            log_response("%s: %s", *about, response=response, request=request, exception=exc)
        return response


api = ThenaAPI(
    title="thena-django",
    version="1",
    description="Start, follow and steer agent runs.",
    urls_namespace="thena_django:api",
    auth=[ApiKey(), Session()],
    parser=BodyParser(),
    openapi_url=None,  # `docs` serves both, with no CDN.
    docs_url=None,
)
for resource in (
    runs,
    steps,
    ratings,
    messages,
    conversations,
    takeover,
    inboxes,
    approvals,
    events,
    memory,
    workflows,
    workers,
    erasure,
):
    api.add_router("", resource.router)
