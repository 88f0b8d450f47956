"""The chat page in Chromium, against the demo's own settings under Daphne."""

import re
import threading
from contextlib import contextmanager

import pytest
from django.db.models import F

from project.clinic.models import Appointment
from tests.support.browser import expect
from tests.support.model_server import ModelServer, Reply
from tests.support.waiting import eventually
from thena_django import ChatResponse, RunHandle
from thena_django.models import Approval, Run
from thena_django.testing import run_queued, scripted

from .helpers import slot_at
from .site import manage, serve

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def visit(page, **variables):
    with serve(**variables) as site:
        page.goto(site.url)
        yield
        page.context.close()  # First, or a request on its way would fail, and count as an error.


def write(page, message):
    page.get_by_label("Message", exact=True).fill(message)
    page.keyboard.press("Enter")


def last(page, part):
    return page.locator("#exchanges li").last.locator(f"[data-{part}]")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def held():
    return Reply(["Good ", "morning."], hold=threading.Event())


def test_one_click_books_and_the_run_is_in_the_admin(page):
    password = re.search(r"Password: (\S+)", manage("seed_clinic", "--admin", "admin"))[1]
    with visit(page):
        expect(page.get_by_text("Stand-in model.")).to_be_visible()
        press(page, "Book the earliest appointment")
        expect(page.get_by_role("status")).to_contain_text("You are booked for")
        assert Appointment.objects.get().slot == slot_at(1)

        with page.expect_popup() as opened:
            page.get_by_role("link", name="See the run in the admin").click()
        admin = opened.value
        admin.get_by_label("Username").fill("admin")
        admin.get_by_label("Password").fill(password)
        press(admin, "Log in")
        expect(admin.locator("#content")).to_contain_text("You are booked for")
        expect(admin.locator("#content")).to_contain_text("book_slot")

        # The chat's tab has a new session and CSRF token now, and goes on as the same patient.
        press(page, "Cancel my appointment")
        expect(last(page, "status")).to_contain_text("Waiting for the front desk")
        write(page, "Thanks")
        expect(last(page, "reply")).to_contain_text("You are welcome")
        approval = Approval.objects.get()
        RunHandle(approval.run_id).approve(approval.call_id)
        expect(last(page, "reply")).to_contain_text("I have cancelled")
        assert not Appointment.objects.active().exists()

        page.get_by_role("link", name="Leaflets").click()
        press(page, "Cuidados com a pele")
        expect(last(page, "reply")).to_contain_text("ligue 192")


def test_abort_cuts_a_reply_and_stop_lets_it_finish(page):
    cut, finished, markup = held(), held(), "<img src=x onerror=alert(1)>"
    with ModelServer(cut, finished, markup) as model, visit(page, OPENAI_BASE_URL=model.base_url):
        expect(page.get_by_text("Stand-in model.")).to_have_count(0)
        write(page, "One")
        expect(last(page, "reply")).to_have_text("Good")
        press(page, "Abort")
        assert cut.client_closed.wait(20)
        expect(last(page, "status")).to_contain_text("Aborted.")
        expect(page.get_by_label("Message", exact=True)).to_be_focused()

        write(page, "Two")
        expect(page.locator("[data-reply]")).to_have_text(["Good", "Good"])
        page.reload()  # In the middle of a reply.
        expect(page.locator("[data-reply]")).to_have_text(["Good", "Good"])
        press(page, "Stop")
        eventually(Run.objects.exclude(stop_requested_at=None).exists)
        finished.hold.set()
        expect(last(page, "status")).to_have_text("Stopped.")

        write(page, markup)
        for _ in ("as it streams", "from the history"):
            expect(page.locator("[data-message]")).to_have_text(["One", "Two", markup])
            expect(page.locator("[data-reply]")).to_have_text(["Good", "Good morning.", markup])
            page.reload()


def test_a_server_that_dies_loses_neither_a_reply_nor_what_was_typed(browser, page):
    browser.tolerate("net::ERR_|WebSocket connection to")
    with ModelServer(held(), "Good evening.", "Yes.") as model:
        with serve(OPENAI_BASE_URL=model.base_url) as site:
            page.goto(site.url)
            write(page, "One")
            expect(last(page, "reply")).to_have_text("Good")
        expect(page.get_by_role("alert")).to_contain_text("Reconnecting")
        write(page, "Two")
        expect(page.get_by_label("Message", exact=True)).to_have_value("Two")
        Run.objects.update(lease_expires_at=F("created_at"))  # In place of waiting it out.
        with serve(site.port, OPENAI_BASE_URL=model.base_url):
            expect(last(page, "reply")).to_have_text("Good evening.")
            press(page, "Send")
            expect(page.locator("[data-reply]")).to_have_text(["Good evening.", "Yes."])
            expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()


def test_a_cut_reply_is_never_shown_as_whole(page):
    def exchange(message):
        write(page, message)
        expect(last(page, "message")).to_have_text(message)
        run_queued()

    cut = ChatResponse("Take two", finish_reason="length", token_limit=2)
    module = "tests.demo.settings_without_worker"
    with scripted(cut, "Take two a day."), visit(page, DJANGO_SETTINGS_MODULE=module):
        exchange("How many?")
        expect(page.get_by_role("status")).to_contain_text("Take two This reply was cut short")
        exchange("Again")
        for _ in ("as it streams", "from the history"):
            expect(page.locator("[data-reply]")).to_have_text(["Take two", "Take two a day."])
            expect(page.locator("[data-status]")).to_have_text([re.compile("cut short"), ""])
            page.reload()
