"""Every route and socket frame, as every kind of caller."""

from types import SimpleNamespace

import pytest
from django.db import transaction

from tests.api.helpers import HELLO, Api, by_last_name, chat, make_user, refusal, session_cookie
from tests.site.agents.api_desk import look_up, refund
from thena_django import start
from thena_django.api.ninja_api import api
from thena_django.memory import MemoryScope, add_entry
from thena_django.models import Approval, Attachment, InboundMessage, Message, Rating, Run
from thena_django.runtime.bridge import database_call
from thena_django.testing import call, run_queued, scripted

VIEW = [f"view_{name}" for name in "run conversation message approval memoryentry worker".split()]  # noqa: SIM905
VIEW += ["view_inboundmessage", "view_outboundmessage", "view_attachment"]
STEER = ["abort_run", "stop_run", "retry_run", "decide_approval", "wake_run", "send_event"]
ALL = [*VIEW, *STEER, "delete_run", "delete_conversation", "take_over_conversation"]
ALL += ["add_memoryentry", "change_memoryentry", "delete_memoryentry"]

# The rows are the owner's, in the tenant "". "outsider" has every permission but act_as, and
# "far_act_as" has that, both in another tenant. "=" is 200 with the rows, and "-" with none.
TABLE = """
                                 anonymous owner other viewer staff outsider act_as far_act_as
POST   runs                                    401 202 202 202 202 202 202 403
GET    runs                                    401  =   -   =   =   -   =   -
GET    runs/{run_id}                           401 200 404 200 200 404 200 404
DELETE runs/{run_id}                           401 403 404 403 204 404 403 404
POST   runs/{run_id}/abort                     401 200 404 403 200 404 200 404
POST   runs/{run_id}/stop                      401 202 404 403 202 404 202 404
POST   runs/{run_id}/retry                     401 403 404 403 409 404 403 404
POST   runs/{run_id}/wake                      401 403 404 403 409 404 403 404
POST   events                                  401 403 403 403 202 404 403 403
GET    runs/{run_id}/events                    401 200 404 200 200 404 200 404
GET    runs/{run_id}/steps                     401 403 404  =   =  404  =  404
GET    runs/{run_id}/failed-attempts           401 403 404  =   =  404  =  404
GET    runs/{run_id}/rating                    401 200 404 200 200 404 200 404
POST   runs/{run_id}/rating                    401 200 404 403 403 404 200 404
DELETE runs/{run_id}/rating                    401 204 404 403 403 404 204 404
GET    runs/{run_id}/messages                  401  =  404  =   =  404  =  404
GET    conversations                           401  =   -   =   =   -   -   -
GET    conversations/{conversation_id}          401 200 404 200 200 404 404 404
DELETE conversations/{conversation_id}          401 403 403 403 204 404 403 403
GET    conversations/{conversation_id}/messages 401  =  404  =   =  404 404 404
POST   conversations/{conversation_id}/take_over 401 403 403 403 200 404 403 403
POST   conversations/{conversation_id}/reply    401 403 403 403 201 404 403 403
POST   conversations/{conversation_id}/hand_back 401 403 403 403 200 404 403 403
POST   conversations/{conversation_id}/mark_done 401 403 403 403 200 404 403 403
GET    outbound_messages                       401 403 403  =   =   -  403 403
GET    outbound_messages/{outbound_id}         401 403 403 200 200 404 403 403
POST   outbound_messages/{outbound_id}/resend  401 403 403 403 202 404 403 403
GET    inbound_messages                        401 403 403  =   =   -  403 403
GET    attachments/{attachment_id}             401 403 403 200 200 404 403 403
GET    approvals                               401 403 403  =   =   -  403 403
GET    approvals/{approval_id}                 401 403 403 200 200 404 403 403
POST   approvals/{approval_id}/approve         401 403 403 403 200 404 403 403
POST   approvals/{approval_id}/reject          401 403 403 403 200 404 403 403
GET    memory                                  401 403 403  =   =   -  403 403
POST   memory                                  401 403 403 403 201 403 403 403
POST   memory/search                           401 403 403  =   =   -  403 403
GET    memory/{entry_id}                       401 403 403 200 200 404 403 403
PATCH  memory/{entry_id}                       401 403 403 403 200 404 403 403
DELETE memory/{entry_id}                       401 403 403 403 204 404 403 403
GET    workflows                               401  =   =   =   =   =   =   =
GET    health                                  401 403 403 503 503 503 503 503
GET    workers                                 401 403 403  -   -   -  403 403
POST   erase                                   401 403 403 403 200 403 403 403
"""
CALLERS, *ROWS = (line.split() for line in TABLE.strip().splitlines())
FRAMES = {
    #                 owner other viewer staff outsider act_as far_act_as
    "start_as_self": "run run run run run run run",
    "start_private": "403 403 403 403 403 403 403",
    "start_as_other": "403 403 403 403 403 run 403",
    "follow": "run 404 run run 404 run 404",
    "listen": "conversation 404 conversation conversation 404 404 404",
    "stop": "run 404 403 run 404 run 404",
    "abort": "run 404 403 run 404 run 404",
}
SECRET = "only-for-tools"


@pytest.fixture
def users(db, configure):
    configure(ACCESS_POLICY=by_last_name)
    return {
        "anonymous": None,
        "owner": make_user("owner"),
        "other": make_user("other"),
        "viewer": make_user("viewer", *VIEW),
        "staff": make_user("staff", *ALL),
        "outsider": make_user("outsider", *ALL, last_name="south"),
        "act_as": make_user("act_as", "act_as"),
        "far_act_as": make_user("far_act_as", "act_as", last_name="south"),
    }


@pytest.fixture
def rows(users):
    """A run of the owner's that has called a tool, and waits for approval of another."""
    owner = users["owner"]
    start(**HELLO, user=owner, session_id=f"user:{owner.pk}:s", data={"k": SECRET}, state=["Note"])
    with scripted(call(look_up, topic="hours"), call(refund, amount=5)):
        run_queued()
    run, approval = Run.objects.get(), Approval.objects.get()
    run.failed_attempts.create(is_crash=True, ended_at=run.created_at)
    Rating.objects.create(run=run, value="up")
    inbound = InboundMessage.objects.create(
        conversation=run.conversation, written_at=run.created_at
    )
    return SimpleNamespace(
        outbound_id=run.conversation.outbound_messages.create(status="failed").pk,
        attachment_id=Attachment.objects.create(inbound=inbound, size=2, content=b"{}").pk,
        run_id=str(run.pk),
        conversation_id=run.conversation_id,
        approval_id=approval.pk,
        entry_id=add_entry(MemoryScope(dataset="faq"), "We open at nine").pk,
    )


def test_table_has_every_route():
    paths = api.get_openapi_schema(path_prefix="/")["paths"]
    routes = {(method.upper(), path[1:]) for path in paths for method in paths[path]}
    assert routes == {(method, route) for method, route, *_ in ROWS}


@pytest.mark.parametrize("sign_in", ["key", "session"])
def test_routes(users, rows, sign_in):
    bodies = {"runs": HELLO, "erase": {"user_id": users["owner"].pk, "tenant": ""}}
    bodies |= {
        "conversations/{conversation_id}/reply": {"message": "Hi"},
        "runs/{run_id}/rating": {"value": "down"},
        "events": {"name": "paid", "run_id": rows.run_id},
        "memory": {"dataset": "faq", "text": "We close at five"},
        "memory/search": {"dataset": "faq", "query": "nine"},
        "memory/{entry_id}": {"text": "We open at ten"},
    }
    found, expected = {}, {}
    for column, name in enumerate(CALLERS):
        caller = Api(users[name] if sign_in == "key" else None)
        if sign_in == "session" and users[name]:
            caller.client.force_login(users[name])
        for method, route, *outcomes in ROWS:
            with transaction.atomic():
                body = bodies.get(route) if method in ("POST", "PATCH") else None
                response = caller.send(method, route.format(**vars(rows)), body)
                transaction.set_rollback(True)
            found[name, method, route] = outcome_of(response)
            expected[name, method, route] = outcomes[column]
            text = "" if response.streaming else response.content.decode()
            assert SECRET not in text
            assert name != "owner" or not ("look_up" in text or "tool-result" in text)
    assert found == expected


def outcome_of(response):
    if response.status_code >= 400:
        return str(refusal(response)[0])
    if (
        response.status_code == 200
        and "json" in response["Content-Type"]
        and "items" in response.json()
    ):
        return "=" if response.json()["items"] else "-"
    return str(response.status_code)


@pytest.mark.django_db(transaction=True)
async def test_socket(users):
    async with chat({}) as socket:
        assert (await socket.next())["code"] == "unauthenticated"
        assert (await socket.receive_output())["code"] == 4401
    found = {name: [] for name in FRAMES}
    for name in CALLERS[1:]:
        async with chat(await database_call(session_cookie, users[name])) as socket:
            for case in FRAMES:
                answer = await socket.ask(**await database_call(frame_for, case, users["owner"]))
                found[case].append(str(answer.get("status", answer["type"])))
    assert {case: " ".join(outcomes) for case, outcomes in found.items()} == FRAMES


def frame_for(case, owner):
    starts = {
        "start_as_self": {},
        "start_private": {"workflow": "api.private"},
        "start_as_other": {"act_as": True, "phone_number": "+5511900000001"},
    }
    if case in starts:
        return {"type": "start"} | HELLO | starts[case]
    if case == "listen":
        run_id = start(**HELLO, user=owner, session_id=f"user:{owner.pk}:s").run_id
        return {"type": case, "conversation_id": Run.objects.get(pk=run_id).conversation_id}
    return {"type": case, "run_id": start(**HELLO, user=owner).run_id}


def test_each_permission_opens_only_its_own_action(users, rows):
    aborter = Api(make_user("aborter", "abort_run"))
    assert aborter.get(f"runs/{rows.run_id}").status_code == 404
    assert aborter.post(f"runs/{rows.run_id}/stop").status_code == 404
    Run.objects.update(reply="Private words")
    aborted = aborter.post(f"runs/{rows.run_id}/abort").json()
    assert (aborted["status"], aborted["reply"], aborted["session_id"]) == ("aborted", "", "")


@pytest.mark.parametrize(
    ("permissions", "in_run", "in_conversation"),
    [
        (["act_as"], False, False),
        (["view_conversation"], False, False),
        (["view_run"], True, False),
        (["view_run", "view_conversation"], True, True),
        (["view_message"], True, True),
    ],
)
def test_tool_messages_take_the_permissions_that_they_take_in_the_admin(
    rows, permissions, in_run, in_conversation
):
    Message.objects.filter(role="assistant").update(content="One moment.")
    routes = [f"runs/{rows.run_id}", f"conversations/{rows.conversation_id}"]
    reader = Api(make_user("reader", *permissions))
    replies = [reader.get(f"{route}/messages").content.decode() for route in routes]
    assert any("One moment." in reply for reply in replies)
    for traffic in ("tool-result", "look_up"):
        assert [(traffic in reply) for reply in replies] == [in_run, in_conversation]
