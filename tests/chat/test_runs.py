import pytest
from asgiref.sync import async_to_sync

from tests.api.helpers import refusal
from thena_django import Agent, register, tool
from thena_django.api.errors import Refusal
from thena_django.chat.runs import follow_run
from thena_django.chat.visitors import identify
from thena_django.models import Run
from thena_django.testing import call, run_queued, scripted

from .helpers import Guest


@async_to_sync
async def events_of(visitor, run_id):
    return [event async for event in follow_run(visitor, run_id)]


def test_a_visitor_follows_words_and_the_sites_labels_and_only_of_their_own_run(open_chat):
    @register("shop")
    class Shop(Agent):
        tools = [tool(name="secret_lookup")(lambda: "secret result")]

    open_chat(WORKFLOW="shop", ACTIVITIES={"secret_lookup": "Looking"})
    own, other = Guest().send(), Guest().send()
    run_id = own.json()["run_id"]
    Run.objects.exclude(pk=run_id).delete()
    with scripted(call("secret_lookup"), "Found it"):
        run_queued()
    events = events_of(identify(own.wsgi_request, "support"), run_id)
    assert [(each.type, each.text) for each in events if each.text] == [
        ("activity.started", "Looking"),
        ("activity.finished", "Looking"),
        ("text.delta", "Found it"),
    ]
    assert "secret" not in repr(events)
    with pytest.raises(Refusal, match="no such run"):
        events_of(identify(other.wsgi_request, "support"), run_id)


def test_only_its_visitor_stops_a_run(open_chat):
    ana, bia = Guest(), Guest()
    run_id = ana.say()
    bia.say()
    assert refusal(bia.stop(run_id)) == refusal(Guest().stop(run_id)) == (404, "not_found")
    assert ana.stop(run_id).json() == {"changed": True}
    assert Run.objects.get(pk=run_id).status == "aborted"
