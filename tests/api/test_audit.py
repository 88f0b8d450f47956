"""What staff do through the API is in the admin's log, as if they had done it there."""

import pytest
from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.db.models import ProtectedError
from django.db.models.signals import pre_delete
from django.test import Client

from tests.site.agents.api_desk import refund
from thena_django.audit import log
from thena_django.memory import MemoryScope, add_entry
from thena_django.models import ApiKey, Approval, Conversation, Run
from thena_django.testing import call, run_queued, scripted

from .helpers import HELLO, refusal

ADMIN = "/admin/thena_django"
REVOKE = {"action": "revoke_selected", "index": 0}
WHY = {"reason": "Ana asked"}


def entries():
    return list(LogEntry.objects.order_by("pk"))


def waiting_run(boss, session_id):
    boss.start(session_id=session_id, contact_name="Ana", phone_number="+5511900000001")
    with scripted(call(refund, amount=5)):
        run_queued()
    run = Run.objects.get(session_id=session_id)
    return {
        "run": run.pk,
        "conversation": run.conversation_id,
        "approval": Approval.objects.get(run=run).pk,
        "outboundmessage": run.conversation.outbound_messages.create(status="failed").pk,
    }


@pytest.mark.parametrize(
    ("model", "route", "verb", "body", "logged"),
    [
        ("run", "runs", "abort", WHY, "Abort: Ana asked"),
        ("run", "runs", "stop", WHY, "Stop: Ana asked"),
        ("approval", "approvals", "approve", {}, "Approve refund"),
        ("approval", "approvals", "reject", WHY, "Reject refund: Ana asked"),
        ("conversation", "conversations", "take_over", {}, "Take over"),
        ("conversation", "conversations", "reply", {"message": "Hi"}, "Reply"),
        ("outboundmessage", "outbound_messages", "resend", {}, "Send again"),
    ],
)
def test_both_doors_write_the_same_entry_once(boss, model, route, verb, body, logged):
    one, other, desk = waiting_run(boss, "a"), waiting_run(boss, "b"), Client()
    desk.force_login(boss.user)
    for _ in range(2):
        boss.post(f"{route}/{one[model]}/{verb}", body, {"Idempotency-Key": "k"})
        desk.post(f"{ADMIN}/{model}/{other[model]}/{verb}/", body | {"token": "k"})
    about = "run" if model == "approval" else model
    assert [(e.user, e.content_type.model, e.object_id, e.change_message) for e in entries()] == [
        (boss.user, about, str(rows[about]), logged) for rows in (one, other)
    ]


def test_retry_hand_back_memory_and_deletion(boss):
    run = boss.start(session_id="s")
    with scripted(ValueError()):
        run_queued()
    for route in (f"runs/{run['id']}/retry", f"conversations/{run['conversation_id']}/take_over"):
        boss.post(route)
    for _ in range(2):
        boss.post(f"conversations/{run['conversation_id']}/hand_back")
    entry = boss.post("memory", {"dataset": "faq", "text": "Nine"}).json()["id"]
    boss.send("PATCH", f"memory/{entry}", {"text": "Ten"})
    told = ["Retry", "Take over", "Hand back", "Added.", "Changed text."]
    assert [each.get_change_message() for each in entries()] == told
    for route in (f"memory/{entry}", f"runs/{run['id']}"):
        boss.send("DELETE", route)
    deleted = [each.object_repr for each in entries() if each.is_deletion()]
    assert deleted == [f"memory entry {entry}", f"run {run['id']}"]


def test_a_users_own_abort_and_a_start_are_not_logged(ana, backend):
    backend.start()
    assert ana.post(f"runs/{ana.start()['id']}/abort", WHY).status_code == 200
    assert entries() == []


def test_erasing_leaves_who_erased_and_nothing_of_the_person(boss):
    rows = waiting_run(boss, "ana-session")
    add_entry(MemoryScope(session_id="ana-session"), "Ana is allergic")
    fact = boss.post("memory", {"session_id": "ana-session", "text": "Ana has cats"}).json()["id"]
    boss.send("PATCH", f"memory/{fact}", {"text": "Ana has dogs"})
    boss.post(f"approvals/{rows['approval']}/reject", WHY)
    boss.post(f"outbound_messages/{rows['outboundmessage']}/resend")
    boss.post(f"conversations/{rows['conversation']}/take_over", WHY)
    assert len(entries()) == 5
    for _ in range(2):
        boss.post("erase", {"phone_number": "+5511900000001"})
    (left,) = entries()
    assert (left.user, left.is_deletion(), left.object_id) == (boss.user, True, None)
    assert (left.object_repr, left.change_message) == ("A person's data", "")
    boss.client.force_login(boss.user)
    assert "A person&#x27;s data" in boss.client.get("/admin/").content.decode()


def test_erasing_leaves_the_user_their_key_and_datasets(boss, ana):
    ana.start(session_id="web")
    boss.post("memory", {"dataset": "faq", "text": "Ana"})
    boss.post("erase", {"user_id": ana.user.pk})
    assert (ana.items("conversations"), len(boss.items("memory"))) == ([], 1)


def test_keys_and_playground_runs_are_logged(boss):
    desk = Client()
    desk.force_login(boss.user)
    desk.post(f"{ADMIN}/apikey/add/", {"name": "Site", "user": "boss"})
    key = ApiKey.objects.get(name="Site")
    desk.post(f"{ADMIN}/apikey/", REVOKE | {"_selected_action": key.pk, "confirmed": key.pk})
    desk.post(f"{ADMIN}/playground/", HELLO)
    told = ["Added.", "Revoke", "Started in the playground"]
    assert [each.get_change_message() for each in entries()] == told


def test_an_action_that_cannot_be_logged_is_not_done(boss, monkeypatch):
    run_id = boss.start()["id"]
    monkeypatch.setattr(log, "change", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        boss.post(f"runs/{run_id}/abort")
    assert Run.objects.get().status == "queued"


def test_a_site_with_no_admin_has_no_log(boss, monkeypatch):
    route = f"runs/{boss.start()['id']}/abort"
    monkeypatch.setattr(apps, "is_installed", lambda name: name != "django.contrib.admin")
    assert (boss.post(route).status_code, entries()) == (200, [])


def test_what_the_sites_own_rows_depend_on_is_a_409(boss):
    def protect(instance, **_):
        raise ProtectedError("An appointment refers to it.", {instance})

    route = f"conversations/{boss.start(session_id='s')['conversation_id']}"
    pre_delete.connect(protect, Conversation)
    try:
        for response in (boss.send("DELETE", route), boss.post("erase", {"session_id": "s"})):
            assert refusal(response) == (409, "protected")
    finally:
        pre_delete.disconnect(protect, Conversation)
    assert (Run.objects.count(), entries()) == (1, [])
