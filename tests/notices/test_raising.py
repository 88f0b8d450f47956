"""What raises a notice, and what it says."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.admin.helpers import ADMIN, executed, failed, queued, waiting
from tests.execution.helpers import workflow
from tests.messaging.helpers import everything_stored, exchange
from tests.messaging.payloads import meta, status, text
from tests.support.waiting import eventually
from thena_django import (
    InvalidInput,
    RunHandle,
    ambient,
    anotify_staff,
    erase,
    export_person,
    notify_staff,
    run,
)
from thena_django.messaging import take_over
from thena_django.models import Approval, Conversation, Notice, OutboundMessage, Run
from thena_django.testing import call, run_queued, scripted

from .helpers import DESK, SITE, ask_for_a_person, send

ANA = {"session_id": "s-ana", "contact_name": "Ana Souza", "phone_number": "+5511900000001"}


def test_a_waiting_contact_is_told_once_with_a_link_and_nothing_personal(hook, tell, mailoutbox):
    tell(crm=hook.destination(EVENTS=["contact.*"]), desk=DESK)
    conversation = ask_for_a_person(**ANA)
    queued("Anybody there?", **ANA)
    send()
    link = f"{SITE}{ADMIN}/conversation/{conversation.pk}/change/"
    (payload,), (mail,) = hook.accepted, mailoutbox
    assert (payload["type"], payload["data"]["url"]) == ("contact.waiting", link)
    assert mail.subject == "[Django] 1 contact is waiting for a person"
    assert mail.to == DESK["EMAIL"] and link in mail.body
    told = f"{payload} {mail.body} {list(Notice.objects.values())}"
    assert not [word for word in ("Ana", "ana", "90000", "Toothache", "Anybody") if word in told]


def test_only_the_destination_that_asks_gets_the_text(hook, tell, mailoutbox):
    tell(crm=hook.destination(), desk=DESK | {"INCLUDE_TEXT": True, "LANGUAGE": "pt-br"})
    ask_for_a_person(reason="Dor\nhttps://elsewhere.example", **ANA)
    send()
    assert "1 contato aguarda" in mailoutbox[0].subject
    assert "Ana Souza\n> Dor\n> https://elsewhere.example\n" in mailoutbox[0].body
    assert "Dor" not in str(hook.accepted)


def test_a_notice_is_rolled_back_with_its_change(hook):
    handle = RunHandle(queued().pk)
    with transaction.atomic():
        ask_for_a_person()
        handle.abort()
        assert Notice.objects.count() == 2
        transaction.set_rollback(True)
    assert not Notice.objects.exists()


def test_every_way_of_ending_reaches_a_webhook_and_no_mailbox(hook, tell, mailoutbox):
    tell(crm=hook.destination(INCLUDE_TEXT=True), desk=DESK)
    done, broken = executed("We open at 8.", **ANA), failed()
    with scripted("Inline."):
        run("admin_desk", "Hello")
    RunHandle(queued().pk).abort("A mistake")
    RunHandle(queued().pk).stop()
    send()
    first, inline = hook.items("run.completed")
    assert first == first | ANA | {"run_id": str(done.pk), "text": "We open at 8."}
    assert first["url"] == f"{SITE}{ADMIN}/run/{done.pk}/change/" and inline["text"] == "Inline."
    assert hook.items("run.failed")[0]["text"] == broken.error
    assert hook.items("run.aborted")[0]["text"] == "A mistake"
    assert len(hook.items("run.stopped")) == 1 and not mailoutbox


def test_a_message_that_is_left_for_staff_ends_its_run_too(hook):
    executed("Hello", **ANA)
    take_over("s-ana")
    left = queued(**ANA)
    send()
    assert [item["run_id"] for item in hook.items("run.stopped")] == [str(left.pk)]


def test_an_approval_is_told_when_asked_and_once_more_before_it_expires(hook):
    waiting()
    send()
    assert hook.types == ["approval.pending"]
    Approval.objects.update(expires_at=timezone.now() + timedelta(minutes=59))
    send()
    send()
    assert hook.types == ["approval.pending", "approval.expiring"]
    (item,) = hook.items("approval.expiring")
    assert item["tool"] == "refund" and "amount" not in str(item)


def test_sends_that_are_late_fail_or_may_not_have_arrived(hook, tell, cloud, model, quick_retries):
    tell(crm=hook.destination(EVENTS=["send.*"]))
    cloud.faults.extend([(503, {})] * 4)
    exchange(meta(text("Oi")))
    eventually(lambda: exchange() or cloud.texts)
    refusal = meta(status(OutboundMessage.objects.get().external_id, "failed"), key="statuses")
    exchange(refusal, refusal)
    cloud.faults.append((502, {}))
    exchange(meta(text("Oi?")))
    send()
    assert len(hook.items("send.delayed")) == 1
    assert [item["status"] for item in hook.items("send.failed")] == ["failed", "unknown"]


def test_a_tenants_destination_hears_of_no_other(hook, tell):
    tell(north=hook.destination(TENANTS=["north"]))
    for tenant in ("north", "south", ""):
        ask_for_a_person(f"s-{tenant}", tenant=tenant)
    send()
    assert [item["tenant"] for item in hook.items("contact.waiting")] == ["north"]


def test_playground_chats_raise_nothing(hook, desk):
    workflow(lambda ctx: notify_staff("Hello"), registered_as="teller")
    answers = [call("refund", amount=3), call("transfer_to_human", reason="Pain"), "One moment."]
    with scripted(*answers):
        for name in ("admin_desk", "messaging_desk", "teller"):
            desk.post(f"{ADMIN}/playground/", {"workflow": name, "message": "Hi", "data": "{}"})
            run_queued()
    Approval.objects.update(expires_at=timezone.now() + timedelta(minutes=1))
    send()
    assert sorted(Run.objects.values_list("status", flat=True)) == [*["completed"] * 2, "waiting"]
    assert Conversation.objects.held().exists() and not Notice.objects.exists()


@pytest.mark.parametrize("destinations", [{}, {"desk": DESK | {"EVENTS": ["worker.*"]}}])
def test_what_nobody_takes_costs_no_statement(db, configure, destinations):
    configure(NOTICES=destinations)
    with CaptureQueriesContext(connection) as queries:
        executed("Hello", **ANA)
        RunHandle(waiting().pk).abort()
        ask_for_a_person()
    assert [query for query in queries if "thena_django_run" in query["sql"]]
    assert not [query for query in queries if "notice" in query["sql"]]


def test_a_step_tells_staff_once_for_a_key(hook, tell, mailoutbox):
    tell(crm=hook.destination(EVENTS=["site.unconfirmed"]), desk=DESK)

    async def remind(ctx):
        return await anotify_staff("Ana did not confirm.", topic="unconfirmed", key="visit-7")

    workflow(remind)
    outputs = [run("desk", "Go", tenant=tenant).output for tenant in ("north", "north", "south")]
    assert outputs == [True, False, True]
    assert notify_staff("The fridge is warm.")
    send()
    first = Notice.objects.order_by("pk").first()
    assert first.run.tenant == "north" and hook.types == ["site.unconfirmed"]
    assert hook.items(first.kind)[0]["url"] == f"{SITE}{ADMIN}/notice/{first.pk}/change/"
    assert sorted(mail.subject for mail in mailoutbox) == [
        "[Django] 1 notice for staff",
        "[Django] 2 notices for staff (unconfirmed)",
    ]
    assert "confirm." not in f"{hook.accepted} {[mail.body for mail in mailoutbox]}"


def test_a_notice_for_someone_else_is_not_filed_under_the_current_run(db):
    other = executed("Hello", session_id="s-bia", tenant="south").conversation

    def tell_of_bia(ctx):
        with ambient(session_id="s-bia", tenant="south"):
            return notify_staff("Bia lost her slot.")

    workflow(tell_of_bia)
    run("desk", "Go", tenant="north", **ANA)
    filed = Notice.objects.values_list("tenant", "conversation", "run").get()
    assert filed == ("south", other.pk, None)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"text": " "}, "needs a text"),
        ({"text": "a" * 2001}, "2,001 characters; the limit is 2,000"),
        ({"topic": "a\nBcc: b"}, "cannot be a topic"),
        ({"key": 7}, "key is a int"),
        ({"about": "s-ana"}, "not a Run or a Conversation"),
    ],
)
def test_a_bad_notice_is_refused(db, arguments, problem):
    with pytest.raises(InvalidInput, match=problem):
        notify_staff(**{"text": "Hello"} | arguments)


def test_notices_are_exported_and_erased_with_the_person_and_then_not_sent(hook, tell):
    tell(crm=hook.destination(INCLUDE_TEXT=True))
    workflow(lambda ctx: notify_staff("Ana Souza did not confirm.\x00"))
    run("desk", "Remind", phone_number=ANA["phone_number"])
    ask_for_a_person(**ANA)
    with ambient(**ANA):
        notify_staff("Ana Souza has paid.")
    assert len(export_person(phone_number=ANA["phone_number"])["rows"]["thena_django.Notice"]) == 4
    assert erase(phone_number=ANA["phone_number"])["thena_django.NoticeDelivery"] == 4
    send()
    assert "Ana" not in everything_stored() and not hook.ids


def test_pruning_waits_until_a_notice_has_left(hook):
    executed("Hello", **ANA)
    notify_staff("The fridge is warm.")
    call_command("thena_prune", days=0)
    assert Notice.objects.count() == 2
    send()
    call_command("thena_prune", days=0)
    assert len(hook.accepted) == 2 and not Notice.objects.exists() and not Run.objects.exists()
