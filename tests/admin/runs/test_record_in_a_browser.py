"""What the dashboard, the lists and a run's page say is what happened."""

import re
import threading
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from tests.admin.helpers import ADMIN, executed, make_user, queued, run_url, waiting
from tests.admin.test_browser import STRICT, wsgi_server
from tests.execution.helpers import Gate, agent
from tests.support.browser import expect, sign_in
from tests.support.model_server import Reply, http_error
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django import Budget, start, tool
from thena_django.execution.changes import announce_change
from thena_django.messaging import hand_back, take_over
from thena_django.models import Run, Worker
from thena_django.testing import call, run_queued, scripted


@pytest.fixture
def visit(transactional_db, settings, page):
    """Opens a page, as a superuser unless permissions were named, under a strict CSP."""
    settings.ROOT_URLCONF, settings.MIDDLEWARE = STRICT.values()

    def open_page(path, *permissions):
        if permissions:
            sign_in(page, server.url, make_user("clerk", *permissions))
        page.goto(server.url + path)

    with wsgi_server() as server:
        sign_in(page, server.url, make_user("boss", is_superuser=True))
        yield open_page
        page.close()


def test_each_figure_of_the_dashboard_opens_the_runs_that_it_counts(visit, page):
    now = timezone.now()
    for hours, status in [(23.9, "failed"), (23.1, "completed"), (24.1, "completed")]:
        Run.objects.create(workflow="w", status=status, finished_at=now - timedelta(hours=hours))
    queued(run_at=now + timedelta(days=1))
    for link, found in {
        "Runs ended: 2": "2 runs",
        "Failed: 1": "1 run",
        "Queued 0": "No runs match.",
        "Scheduled runs": "1 run",
    }.items():
        visit(f"{ADMIN}/dashboard/")
        page.get_by_role("link", name=link).click()
        expect(page.locator("#thena-rows")).to_contain_text(found)


def test_a_row_takes_a_reason_and_lists_say_who_and_why(visit, page):
    queued(contact_name="Ana"), queued(contact_name="Bia")
    visit(f"{ADMIN}/run/")

    def act(name, verb, reason):
        page.get_by_role("button", name=f"Give a reason: {name}").click()
        page.get_by_role("dialog").get_by_label("Reason").fill(reason)
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.get_by_role("dialog")).to_be_hidden()
        page.mouse.move(0, 0)
        return page.get_by_role("row").filter(has_text=name)

    expect(act("Ana", "Abort", "Wrong patient")).to_contain_text("Aborted by boss Wrong patient")
    expect(act("Bia", "Stop", "Closing time")).to_contain_text("Stopped by boss Closing time")
    rejected = waiting(contact_name="Caio")
    visit(f"{ADMIN}/approval/")
    row = act("Caio", "Reject", "Over the limit")
    expect(row).to_contain_text("Reason: Over the limit")
    expect(row).to_contain_text("boss")

    times = ("started_at", "halted_at", "ended_at")
    rejected.steps.update(**{name: F(name) - timedelta(hours=2) for name in times})
    with scripted("I cannot."):
        run_queued()
    visit(run_url(rejected))
    expect(page.locator(".thena-explanation")).to_have_text(
        ["Rejected by boss: Over the limit"] * 2
    )
    expect(page.locator(".thena-call .thena-mark")).to_have_text("Rejected")
    expect(page.locator(".thena-timeline")).not_to_contain_text("2 h")
    bar = page.locator(".thena-timeline summary", has_text="refund").locator("rect").last
    assert float(bar.get_attribute("width").rstrip("%")) < 5


def test_the_only_worker_dies_with_a_run_in_flight(model_server, visit, page):
    model_server.script(Reply(["Good ", "morning."], hold=threading.Event()))
    with WorkerThread() as worker:
        visit(run_url(start("admin_desk", "Hello")))
        expect(page.get_by_role("log")).to_contain_text("Writing… Good")
        worker.crash()
    Worker.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    warning = "1 run has stalled: its worker is gone, and no other is alive."
    expect(page.locator("#thena-stranded")).to_contain_text(warning)
    expect(page.get_by_role("log")).to_contain_text("Stalled Good")
    for path in ("dashboard", "run"):
        visit(f"{ADMIN}/{path}/")
        expect(page.locator("#thena-stranded")).to_contain_text(warning)
        expect(page.locator("#content")).to_contain_text("Its worker has gone silent.")


def test_asking_for_a_person_in_the_playground(visit, page):
    queued(tenant="north", run_at=timezone.now() + timedelta(days=1))
    visit(f"{ADMIN}/playground/?workflow=admin_reception")
    page.get_by_label("Name").fill("Ana")
    page.get_by_label("Phone").fill("(11) 98765-4321")
    page.get_by_label("Tenant", exact=True).select_option("north")
    page.get_by_label("Message").fill("A person, please")
    page.get_by_role("button", name="Start the chat").click()
    expect(page.locator(".errorlist")).to_contain_text("Write it with + and the country code")
    page.get_by_label("Phone").fill("+55 (11) 98765-4321")
    page.get_by_role("button", name="Start the chat").click()
    expect(page.locator(".thena-facts")).to_contain_text("+5511987654321 north")
    with scripted(call("transfer_to_human", reason="Toothache"), "One moment."):
        run_queued()
    expect(page.locator("#thena-hold")).to_contain_text("Toothache")

    visit(f"{ADMIN}/inbox/")
    expect(page.locator("#content")).not_to_contain_text("Ana")
    visit(f"{ADMIN}/dashboard/")
    expect(page.get_by_role("link", name="Runs ended: 0")).to_be_visible()
    visit(f"{ADMIN}/conversation/")
    page.get_by_role("link", name="Ana Playground").click()
    page.get_by_role("link", name="Back to the playground").click()
    page.get_by_role("button", name="Hand back").click()
    expect(page.locator("#thena-hold")).to_be_empty()
    page.get_by_role("link", name="New chat").click()
    expect(page.get_by_role("link", name="admin_reception · Ana")).to_be_visible()


def test_the_approval_permissions_are_enough_to_decide(visit, page):
    approval = waiting(contact_name="Ana", phone_number="+551190000").approvals.get()
    visit(f"{ADMIN}/approval/{approval.pk}/change/", "view_approval", "decide_approval")
    expect(page.locator("#thena-approval")).to_contain_text("Ana +551190000")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#thena-approval")).to_contain_text("Approved")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def test_act_as_is_enough_to_stop_ones_own_chat(visit, page):
    visit(f"{ADMIN}/playground/?workflow=admin_desk&message=Hi", "act_as")
    page.get_by_role("button", name="Start the chat").click()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#thena-ending")).to_contain_text("Stopped by clerk")


def test_errors_are_readable_and_notes_to_the_model_are_no_chat(visit, page, settings):
    expired = "Error validating access token: Session has expired"
    visit(run_url(executed(RuntimeError(expired))))
    expect(page.locator("#thena-ending")).to_contain_text(expired)

    settings.LANGUAGE_CODE = "pt-br"
    spent = Budget(max_chat_calls=1, mode="raise")
    executed(call("look_up", query="x"), budget=spent)
    run = executed(*[call("crash")] * 8, workflow="admin_reception", session_id="ana")
    visit(run_url(run))
    expect(page.locator("#thena-ending")).to_contain_text("O agente Reception desistiu")
    visit(f"{ADMIN}/run/")
    expect(page.locator("#thena-rows")).to_contain_text("O limite max_chat_calls do orçamento")
    take_over("ana"), hand_back("ana")
    visit(f"{ADMIN}/conversation/{run.conversation_id}/change/")
    expect(page.get_by_text("Nota para o modelo").last).to_be_visible()
    expect(page.get_by_text("Staff have handed the conversation back")).to_be_hidden()


def test_every_attempt_stays_after_retries_and_a_crash(model_server, configure, visit, page):
    configure(PROVIDERS={"default": model_server.provider_settings(max_retries=0)})
    cut = Reply(["Good ", "morning."], hold=threading.Event())
    model_server.script(http_error(500, "First"), http_error(500, "Second"), cut, "Hello.")
    with WorkerThread() as worker:
        visit(run_url(start("admin_desk", "Hello")))
        for error in ("First", "Second"):
            expect(page.locator("#thena-ending")).to_contain_text(error)
            page.get_by_role("button", name="Retry").click()
        expect(page.locator("[data-draft]")).to_have_text("Good")
        worker.crash()
    with WorkerThread():
        expect(page.locator("#thena-status")).to_have_text("Completed")
    attempts = page.locator("#thena-attempts li")
    expect(attempts).to_contain_text(["First", "Second", "Worker lost"])
    rows = page.locator(".thena-timeline summary", has_text="attempt")
    expect(rows).to_contain_text(["First", "Second", "Worker lost", "Completed"])


def test_a_tool_that_outlasts_an_abort_shows_its_result(visit, page):
    gate = Gate()
    agent(tools=[book := tool(name="book")(lambda: gate.hold() or "Booked for Monday")])
    with scripted(call(book)), WorkerThread():
        visit(run_url(start("desk", "Hello")))
        gate.wait()
        page.get_by_role("button", name="Abort").click()
        places = page.locator(".thena-explanation")
        expect(places).to_contain_text(["it may have taken effect"] * 2)
        gate.open()
        expect(places).to_contain_text(["It finished all the same"] * 2)
        expect(page.get_by_role("log").get_by_text("Booked for Monday")).to_be_visible()


def test_an_outage_is_one_row_however_often_the_model_was_tried(
    model_server, configure, visit, page, monkeypatch
):
    for bound in ("MIN", "MAX"):
        monkeypatch.setattr(f"thena_django.execution.outages.parking.{bound}_RETRY_SECONDS", 600)
    provider = model_server.provider_settings(max_retries=0)
    configure(PROVIDERS={"default": provider}, OUTAGE_WAIT_SECONDS=3600)
    model_server.script(*[http_error(503, "Overloaded")] * 12, "Hello.")

    with WorkerThread():
        visit(run_url(start("admin_desk", "Hello")))
        expect(page.locator("#thena-ending")).to_contain_text("Waiting for the model")
        for tried in range(1, 13):
            eventually(
                lambda n=tried: len(model_server.requests) == n and Run.objects.get().is_parked
            )
            Run.objects.update(due_at=timezone.now() - timedelta(seconds=1))
            announce_change(Run.objects.get())
        expect(page.locator("#thena-status")).to_have_text("Completed")
    expect(page.locator("#thena-ending")).to_be_empty()
    rows = page.locator(".thena-timeline summary", has_text="attempt")
    expect(rows).to_have_text(
        [re.compile("1 to 12.*unavailable.*503", re.S), re.compile("attempt 13")]
    )
