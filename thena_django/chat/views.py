"""The widget's HTTP views."""

from uuid import UUID

from django.http import HttpRequest, JsonResponse

from .door import chat_view
from .runs import stop_run
from .turns import start_turn
from .visitors import Visitor


@chat_view("POST", gives_token=True)
def send(request: HttpRequest, visitor: Visitor) -> JsonResponse:
    text, key = (request.POST.get(name, "") for name in ("text", "key"))
    accepted = start_turn(request, visitor, text, files=request.FILES.getlist("files"), key=key)
    return JsonResponse({"run_id": accepted.run_id}, status=202)


@chat_view("POST")
def stop(request: HttpRequest, visitor: Visitor, run_id: UUID) -> JsonResponse:
    return JsonResponse({"changed": stop_run(visitor, run_id)})
