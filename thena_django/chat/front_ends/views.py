"""The front ends' views. Each takes its stream's slot first, as a refusal must store nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse

from ...api.errors import Refusal
from ...models import Status
from ...watchers import WatcherSlot
from ..door import chat_view
from ..runs import find_run, take_slot
from ..visitors import Visitor
from . import ai_sdk
from .history import read_history
from .question import Question, ask, ask_again, read_body
from .relay import stream


@chat_view("POST", gives_token=True, reads=True)
def run_ag_ui(request: HttpRequest, visitor: Visitor) -> HttpResponseBase:
    """Answer the last message if it is new. If not, send the history and any answer under way."""
    if find_spec("ag_ui") is None:
        detail = "This site does not serve AG-UI. It needs: pip install 'thena-django[ag-ui]'"
        raise Refusal(404, "not_found", detail)
    from . import ag_ui

    given = ag_ui.Input(read_body(request))
    with _slot_for(request, visitor) as slot:
        history, run_id = read_history(visitor), ""
        asked = given.message_id
        if asked is not None and not history.run_of_question(asked, given.text):
            run, is_repeat = ask(request, visitor, Question(asked, given.text, given.read_files()))
            history = read_history(visitor)
            # The history has a completed run's answers, in their places.
            run_id = "" if is_repeat and run.status == Status.COMPLETED else str(run.pk)
        writer = ag_ui.AgUiWriter(run_id or history.awaited, given, history)
        if writer.run_id:
            return stream(request, visitor, writer, slot)
    slot.release()
    return HttpResponse(writer.write_history(), content_type="text/event-stream")


@chat_view("POST", gives_token=True, reads=True)
def send_ai_sdk(request: HttpRequest, visitor: Visitor) -> HttpResponseBase:
    given = ai_sdk.Input(read_body(request))
    with _slot_for(request, visitor) as slot:
        run_id = read_history(visitor).run_of_question(given.message_id, given.text)
        run, is_repeat = find_run(visitor, run_id) if run_id else None, True
        if run is None or (given.is_retry and run.status == Status.FAILED):
            question = Question(given.message_id, given.text, given.read_files())
            if run is None:
                run, is_repeat = ask(request, visitor, question)
            if is_repeat and given.is_retry:
                run = ask_again(request, visitor, question, run)
        return _stream_ai_sdk(request, visitor, str(run.pk), slot)


@chat_view("GET", reads=True)
def resume_ai_sdk(request: HttpRequest, visitor: Visitor, client_id: str) -> HttpResponseBase:
    """Stream the answer under way from its start. The client's id of its chat means nothing."""
    if not (run_id := read_history(visitor).awaited):
        return HttpResponse(status=204)
    return _stream_ai_sdk(request, visitor, run_id, take_slot(request, visitor))


@chat_view("GET", reads=True)
def list_ai_sdk_messages(request: HttpRequest, visitor: Visitor) -> JsonResponse:
    return JsonResponse({"messages": ai_sdk.as_ui_messages(read_history(visitor))})


def _stream_ai_sdk(
    request: HttpRequest, visitor: Visitor, run_id: str, slot: WatcherSlot
) -> HttpResponseBase:
    response = stream(request, visitor, ai_sdk.AiSdkWriter(run_id), slot)
    response[ai_sdk.HEADER] = ai_sdk.VERSION
    return response


@contextmanager
def _slot_for(request: HttpRequest, visitor: Visitor) -> Iterator[WatcherSlot]:
    """Take a slot, which is given back here only after an error."""
    slot = take_slot(request, visitor)
    try:
        yield slot
    except BaseException:
        slot.release()
        raise
