"""Sleeping runs in the admin."""

import pytest
from django.contrib.admin.models import LogEntry

from tests.admin.helpers import ADMIN, executed, listed, make_user, run_url, text_of, waiting
from tests.execution.helpers import workflow
from thena_django import RunHandle, parallel, sleep, wait_for_event
from thena_django.admin.live.changes import run_list_token
from thena_django.models import Run
from thena_django.testing import run_queued

pytestmark = pytest.mark.django_db


@pytest.fixture
def asleep(db):
    workflow(parallel(wait_for_event("<b>paid</b>", timeout=3600), sleep(7200)))
    return executed(workflow="desk", session_id="s")


def test_pages_say_what_it_waits_for(admin_client, asleep):
    page = text_of(admin_client.get(run_url(asleep)))
    assert "Waits for “<b>paid</b>” until" in page
    assert "Sleeps until" in page
    assert "Waits for “<b>paid</b>” until" in text_of(admin_client.get(f"{ADMIN}/run/"))


def test_waking_takes_its_own_permission_and_is_logged(client, asleep):
    client.force_login(make_user("clerk", "view_run", "stop_run", "abort_run"))
    assert "/wake/" not in client.get(run_url(asleep)).content.decode()
    assert client.post(run_url(asleep, "wake")).status_code == 403
    client.force_login(make_user("boss", "view_run", "wake_run"))
    assert "/wake/" in client.get(run_url(asleep)).content.decode()
    assert "Woken" in text_of(client.post(run_url(asleep, "wake"), follow=True))
    assert "Nothing changed" in text_of(client.post(run_url(asleep, "wake"), follow=True))
    assert LogEntry.objects.get().change_message == "Wake"
    run_queued()
    assert text_of(client.get(run_url(asleep))).count("Woken early") == 2


def test_sleeping_runs_are_kept_apart_from_those_that_need_a_person(admin_client, asleep):
    dashboard = admin_client.get(f"{ADMIN}/dashboard/")
    assert b"thena-waiting thena-urgent" not in dashboard.content
    assert "Waiting 1 Workers alive" in text_of(dashboard)
    asking = waiting()
    dashboard = admin_client.get(f"{ADMIN}/dashboard/")
    assert "Waiting 2 for approval: 1" in text_of(dashboard)
    assert [run for run, _ in dashboard.context["under_way"]] == [asking]
    found = {"sleeping": [asleep], "approval": [asking], "waiting": [asking, asleep]}
    for status, runs in found.items():
        assert listed(admin_client.get(f"{ADMIN}/run/?status={status}")) == runs


def test_open_list_hears_of_a_run_that_falls_asleep_wakes_or_is_aborted(asleep):
    def token():
        return run_list_token(Run.objects.all())

    tokens = [token()]
    other = executed(workflow="desk")
    tokens.append(token())
    RunHandle(asleep.pk).wake()
    tokens.append(token())
    RunHandle(other.pk).abort()
    tokens.append(token())
    assert len({repr(each) for each in tokens}) == 4
