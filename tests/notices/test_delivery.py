"""Notices on their way out: signed, gathered, retried, and sent by whoever is alive."""

import base64
import time
from datetime import timedelta
from urllib.request import urlopen

import pytest
from django.core import checks
from django.core.mail.backends import locmem
from django.core.management import CommandError, call_command
from django.utils import timezone
from django.utils.http import http_date

from tests.admin.helpers import ADMIN, by_tenant, queued, waiting
from tests.execution.helpers import in_thread
from tests.support.processes import daphne
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django import ProviderError, RunHandle, notify_staff, start_many
from thena_django.messaging import reply
from thena_django.models import NoticeDelivery, Run, Worker
from thena_django.notices import batches
from thena_django.testing import scripted

from .helpers import DESK, SITE, ask_for_a_person, badges, let_pass, make_worker, send, signed_in
from .receiver import SECRET, Receiver

OTHER_SECRET = "whsec_" + base64.b64encode(bytes(range(25))).decode().rstrip("=")


def seconds_until_due():
    return (NoticeDelivery.objects.get().due_at - timezone.now()).total_seconds()


def test_either_secret_verifies_while_both_are_set(hook, tell):
    tell(crm=hook.destination(SECRET=[SECRET, OTHER_SECRET], INCLUDE_TEXT=True))
    for hook.secret in (SECRET, OTHER_SECRET):
        notify_staff("Consulta não confirmada 🦷")
        send()
    assert [item["text"] for item in hook.items("site.notice")] == [
        "Consulta não confirmada 🦷"
    ] * 2
    tell(crm=hook.destination())
    notify_staff("Signed with the old one.")
    send()
    assert NoticeDelivery.objects.with_problem().get().error == "The service answered 401."


def test_a_storm_becomes_one_notice_however_many_processes_look(hook, tell, mailoutbox):
    tell(crm=hook.destination(GATHER_SECONDS=60), desk=DESK)
    ask_for_a_person("first")
    send()
    for number in range(60):
        ask_for_a_person(f"s{number}")
        if number % 20 == 0:
            send()
    assert len(hook.ids) == len(mailoutbox) == 1
    notify_staff("Another kind does not wait.")
    send()
    assert len(hook.ids) == len(mailoutbox) == 2
    let_pass(seconds=60)
    for looking in [in_thread(send) for _ in range(3)]:
        looking.result(30)
    ((storm,), (mail,)) = hook.accepted[2:], mailoutbox[2:]
    assert (storm["data"]["count"], len(storm["data"]["items"])) == (60, 50)
    assert mail.subject.endswith("60 contacts are waiting for a person")
    assert mail.body.endswith(f"And 10 more.\n\n{SITE}{ADMIN}/inbox/\n")


def test_no_runs_end_is_left_out_or_held_back(hook, tell):
    tell(crm=hook.destination(GATHER_SECONDS=60))
    start_many("admin_desk", [{"message": "Hello"}] * 52).abort()
    ids = sorted(map(str, Run.objects.values_list("pk", flat=True)))
    send()
    assert sorted(item["run_id"] for item in hook.items("run.aborted")) == ids
    assert len(hook.ids) == 2


def test_no_mail_tells_of_what_has_been_dealt_with(tell, mailoutbox, boss):
    tell(desk=DESK)
    reply(ask_for_a_person("answered"), "I am here.", by=boss)
    reply(ask_for_a_person("twice"), "I am here.", by=boss)
    queued("One more thing", session_id="twice")
    decided = waiting()
    RunHandle(decided.pk).approve(decided.approvals.get().call_id)
    send()
    assert [mail.subject for mail in mailoutbox] == ["[Django] 1 contact is waiting for a person"]


def test_a_failure_is_retried_under_the_same_id_for_three_days(hook):
    hook.faults.extend([500] * 12)
    notify_staff("Hello")
    waits = []
    while send() or NoticeDelivery.objects.unfinished().exists():
        waits.append(seconds_until_due())
        let_pass(days=2)
    assert len(hook.ids) == 12 and len(set(hook.ids)) == 1
    assert waits[0] < 7 and sum(waits) > 3 * 24 * 3600
    assert NoticeDelivery.objects.get().status == "failed"


def test_what_a_receiver_answers_is_obeyed(hook):
    notify_staff("Hello")
    for header, least, most in (("900", 890, 900), (http_date(time.time() + 600), 580, 600)):
        hook.faults.append((429, {"Retry-After": header}))
        send()
        assert least < seconds_until_due() <= most
        let_pass(days=1)
    hook.faults.extend([(307, {"Location": f"{hook.url}/elsewhere"}), 410])
    send()
    let_pass(days=1)
    send()
    assert hook.paths == ["/hook"] * 4 and NoticeDelivery.objects.get().status == "failed"


def test_a_batch_whose_sender_died_goes_again_under_its_id(hook):
    notify_staff("Hello")
    (lost,) = batches.claim({"crm": 1})
    send()
    assert not hook.ids
    let_pass(seconds=61)
    send()
    assert hook.ids == [f"msg_{lost.id.hex}"]
    batches.record_outcome(lost, batches.Failure("It was only frozen."))
    assert NoticeDelivery.objects.get().status == "delivered"


def test_a_destination_that_is_down_delays_no_other(hook, tell, mailoutbox, monkeypatch):
    def refuse(backend, messages):
        raise OSError("Login refused: password=hunter2")

    with Receiver() as gone:
        closed = gone.destination(URL=f"{gone.url}?token=t0ps3cret")
    tell(closed=closed, desk=DESK, crm=hook.destination())
    notify_staff("Hello")
    with monkeypatch.context() as patched, pytest.raises(CommandError, match="closed, desk"):
        patched.setattr(locmem.EmailBackend, "send_messages", refuse)
        call_command("thena_notices")
    stored = str(list(NoticeDelivery.objects.values()))
    assert len(hook.accepted) == 1 and "hunter2" not in stored and "t0ps3cret" not in stored
    let_pass(seconds=7)
    send()
    assert len(hook.accepted) == len(mailoutbox) == 1


def test_a_worker_sends_notices_and_tells_of_one_that_died_long_before_it(hook):
    make_worker("old", -2 * 3600)
    with WorkerThread():
        eventually(lambda: hook.accepted and not Worker.objects.filter(name="old").exists())
    assert [item["worker"] for item in hook.items("worker.died")] == ["old"]


def test_a_stuck_worker_is_told_once(hook, desk):
    make_worker("stuck", 30)
    Worker.objects.update(is_healthy=False)
    send()
    send()
    assert hook.types == ["worker.stuck"] and badges(desk) == {"worker.stuck": 1}


def test_an_outage_is_told_when_it_begins_and_ends(hook, tell, desk, configure, mailoutbox):
    tell(crm=hook.destination(EVENTS=["provider.*"]), desk=DESK)
    configure(OUTAGE_WAIT_SECONDS=900, POLL_SECONDS=0.05, ACCESS_POLICY=by_tenant)
    answers = [ProviderError("The server answered 503.", transient=True)]
    with scripted(default=lambda request: answers[-1]), WorkerThread():
        for _ in range(5):
            queued(tenant="north")
        eventually(lambda: hook.accepted and mailoutbox)
        assert badges(desk) == {"provider.down": 1}
        assert badges(signed_in("view_conversation", tenant="north")) == {"provider.down": 1}
        assert badges(signed_in("view_conversation", tenant="south")) == {}
        answers.append("We open at 8.")
        eventually(lambda: hook.accepted[1:] and mailoutbox[1:])
    assert hook.types == ["provider.down", "provider.recovered"] and badges(desk) == {}
    assert [mail.subject for mail in mailoutbox] == [
        "[Django] 1 model has stopped answering",
        "[Django] 1 model answers again",
    ]


def test_work_with_no_worker_is_told_once(hook):
    queued()
    send()
    alive = make_worker("busy", 30)
    Run.objects.update(due_at=timezone.now() - timedelta(minutes=1))
    send()
    assert not hook.ids
    alive.delete()  # As one does that leaves in good order.
    call_command("thena_notices")
    call_command("thena_notices")
    assert hook.types == ["worker.missing"]


def test_the_web_server_tells_that_the_only_worker_has_died(hook, configure):
    configure(LEASE_SECONDS=1)
    keys = {"EMBEDDED_WORKER": False, "POLL_SECONDS": 0.05, "LEASE_SECONDS": 1, "SITE_URL": SITE}
    with daphne(THENA=keys | {"NOTICES": {"crm": hook.destination()}}) as server:
        urlopen(f"{server.url}/admin/login/").close()
        with WorkerThread() as only:
            eventually(Worker.objects.alive().exists)
            only.crash()
        eventually(lambda: hook.accepted)
    assert [item["worker"] for item in hook.items("worker.died")] == [only.worker.name]


LOCAL = "http://127.0.0.1:9/hook"  # Only checked, never called.


@pytest.mark.parametrize(
    ("destination", "code", "problem"),
    [
        ({}, "E001", "either EMAIL or URL"),
        (DESK | {"URL": LOCAL}, "E001", "either EMAIL or URL"),
        (DESK | {"EVENT": []}, "E001", "EVENTS"),
        ({"EMAIL": ["desk"]}, "E301", "'desk' is no address"),
        ({"URL": "127.0.0.1:9", "SECRET": SECRET}, "E301", "not an http or https URL"),
        ({"URL": LOCAL, "SECRET": None}, "E302", "24 to 64 bytes"),
        ({"URL": LOCAL, "SECRET": [SECRET, "whsec_c2hvcnQ="]}, "E302", "24 to 64 bytes"),
        (DESK | {"EVENTS": ["site.mine", "run.*", "contact.waits"]}, "E303", "contact.waiting"),
    ],
)
def test_a_bad_destination_is_named_by_a_check(configure, destination, code, problem):
    configure(NOTICES={"desk": destination}, SITE_URL=SITE)
    (found,) = [each for each in checks.run_checks(tags=["thena_django"]) if each.is_serious()]
    assert found.id == f"thena_django.{code}" and problem in str(found)
    assert "c2hvcnQ" not in str(found)


def test_destinations_need_the_sites_url(configure):
    configure(NOTICES={"desk": DESK})
    assert "thena_django.E304" in [each.id for each in checks.run_checks(tags=["thena_django"])]
