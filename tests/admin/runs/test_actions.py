import pytest
from django.contrib.admin.models import DELETION, LogEntry
from django.test import Client

from tests.admin.helpers import (
    ADMIN,
    UPDATE,
    choose,
    confirm,
    executed,
    failed,
    queued,
    run_url,
    text_of,
    waiting,
)
from thena_django import RunHandle
from thena_django.admin.generic import actions
from thena_django.execution import control
from thena_django.models import Approval, Conversation, Message, Run
from thena_django.testing import run_queued, scripted


def log():
    return [(entry.user.username, entry.change_message) for entry in LogEntry.objects.all()]


@pytest.mark.parametrize(("verb", "status"), [("abort", "aborted"), ("stop", "stopped")])
def test_a_button_acts_once_logs_it_and_says_what_happened(desk, boss, verb, status):
    run = queued(contact_name="Ana")
    form = {"reason": "Wrong\x00 patient", "next": run_url(run)}
    first, second = (desk.post(run_url(run, verb), form, follow=True) for _ in range(2))
    assert first.redirect_chain == [(run_url(run), 302)]
    assert f"Ana ({run}): {status.title()}." in text_of(first)
    assert f"Nothing changed: it had ended ({status.title()})." in text_of(second)
    run.refresh_from_db()
    assert (run.status, run.ended_by) == (status, boss)
    assert getattr(run, f"{verb}_reason") == "Wrong patient"
    assert log() == [("boss", f"{verb.title()}: Wrong patient")]


def test_a_button_needs_a_post_with_a_token_and_leads_only_to_this_site(desk, boss):
    run, strict = queued(), Client(enforce_csrf_checks=True)
    strict.force_login(boss)
    assert strict.get(run_url(run, "abort")).status_code == 405
    assert strict.post(run_url(run, "abort")).status_code == 403
    assert Run.objects.get().status == "queued"
    assert desk.post(run_url(run, "abort"), {"next": "//elsewhere.test/"}).url == f"{ADMIN}/run/"


def test_retry_lets_a_failed_run_go_on(desk):
    run = failed()
    levels = [desk.post(run_url(run, "retry"), headers=UPDATE).json()["level"] for _ in range(2)]
    assert levels == ["success", "warning"]
    with scripted("Back again."):
        run_queued()
    assert RunHandle(run.pk).result().reply == "Back again."
    assert log() == [("boss", "Retry")]


@pytest.mark.parametrize(
    ("verb", "told"), [("approve", "Refunded 30."), ("reject", "not made. Over the limit")]
)
def test_a_decision_reaches_the_model_and_is_on_record(desk, boss, verb, told):
    run = waiting()
    url = f"{ADMIN}/approval/{run.approvals.get().pk}"
    desk.post(f"{url}/{verb}/", {"reason": "Over the limit"})
    assert "Nothing changed" in desk.post(f"{url}/approve/", headers=UPDATE).json()["text"]
    with scripted("Done.") as model:
        run_queued()
    assert model.requests[0].messages[-1].content.endswith(told)
    assert Approval.objects.get().decided_by == boss
    assert f"boss · {verb.title()} refund" in text_of(desk.get(run_url(run)))


def test_a_list_action_confirms_with_a_count_and_reports_each_outcome(desk):
    runs = [executed("Hi", contact_name="Ana"), queued(contact_name="Bia"), queued()]
    question = desk.post(
        f"{ADMIN}/run/",
        {"action": "abort_selected", "index": 0, "_selected_action": [run.pk for run in runs]},
    )
    assert "Abort 3 runs?" in text_of(question) and "Reason" in text_of(question)
    assert not Run.objects.filter(status="aborted").exists()

    Run.objects.filter(pk=runs[2].pk).delete()
    text = text_of(confirm(desk, "run", "abort", runs, "?status=queued", reason="Closing"))
    assert "Abort: 1 of 3 done" in text
    assert f"Bia ({runs[1]}) Aborted." in text
    assert f"Ana ({runs[0]}) Nothing changed: it had ended (Completed)." in text
    assert "1 could not be found." in text
    assert log() == [("boss", "Abort: Closing")]


def test_select_all_means_the_runs_that_were_counted(desk, monkeypatch):
    monkeypatch.setattr(actions, "MAX_ROWS", 2)
    done = executed("Hi")
    runs = [queued() for _ in range(3)]
    question = choose(desk, "run", "stop", [done], select_across=1)
    assert "Stop 2 runs?" in text_of(question) and "repeat the action" in text_of(question)
    assert question.context["ids"] == [str(runs[2].pk), str(runs[1].pk)]

    latecomer = queued()
    confirm(desk, "run", "stop", runs[1:])
    assert set(Run.objects.filter(status="queued")) == {runs[0], latecomer}
    assert confirm(desk, "run", "stop", runs).status_code == 400


def test_a_run_that_is_erased_under_an_action_is_reported(desk, monkeypatch):
    run, stop = queued(), control.stop

    def erase_then_stop(*arguments):
        Run.objects.all().delete()
        return stop(*arguments)

    monkeypatch.setattr(control, "stop", erase_then_stop)
    assert "It no longer exists." in text_of(confirm(desk, "run", "stop", [run]))


def test_deleting_a_conversation_leaves_no_trace_of_the_contact(desk):
    run = queued(contact_name="Ana Souza", session_id="s1")
    desk.post(run_url(run, "abort"), {"reason": "Ana Souza asked"}, headers=UPDATE)
    question = desk.get(f"{ADMIN}/conversation/{run.conversation_id}/delete/")
    assert "Delete 1 conversation?" in text_of(question) and Run.objects.exists()

    confirm(desk, "conversation", "delete", [run.conversation])
    assert not (Conversation.objects.exists() or Run.objects.exists() or Message.objects.exists())
    [entry] = LogEntry.objects.values()
    assert entry["action_flag"] == DELETION and "Ana" not in str(entry)


def test_rows_cannot_be_added_or_edited_and_messages_not_deleted(desk):
    run = waiting(session_id="s1")
    message = f"{ADMIN}/message/{run.messages.first().pk}"
    for url in (f"{ADMIN}/run/add/", f"{message}/change/", f"{message}/delete/"):
        assert desk.post(url, {"post": "yes"}).status_code == 403
    assert desk.post(run_url(run), {"status": "completed"}).status_code == 405
