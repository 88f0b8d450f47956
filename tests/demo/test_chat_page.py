"""The chat pages in Chromium, against the demo's own settings under Daphne."""

import re

import pytest

from project.clinic.models import Appointment
from tests.chat.test_browser import look, press, write
from tests.support.browser import expect
from thena_django import RunHandle
from thena_django.models import Approval

from .helpers import slot_at
from .site import manage, serve

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_visitor_books_signs_in_as_staff_and_goes_on_as_the_same_patient(page):
    password = re.search(r"Password: (\S+)", manage("seed_clinic", "--admin", "admin"))[1]
    last = page.locator(".bubble").last
    with serve() as site:
        page.goto(site.url)
        expect(page.get_by_text("Stand-in model.")).to_be_visible()
        press(page, "Book the earliest appointment")
        expect(page.locator(".announcer")).to_contain_text("You are booked for")
        assert Appointment.objects.get().slot == slot_at(1)

        with page.expect_popup() as opened:
            page.get_by_role("link", name="Admin").click()
        admin = opened.value
        admin.get_by_label("Username").fill("admin")
        admin.get_by_label("Password").fill(password)
        press(admin, "Log in")
        admin.wait_for_url("**/admin/")

        page.reload()
        expect(last).to_contain_text("You are booked for")
        write(page, "Cancel my appointment")
        expect(page.get_by_role("log")).to_contain_text("Waiting for someone on our team")
        write(page, "Thanks")
        expect(last).to_contain_text("You are welcome")
        approval = Approval.objects.get()
        RunHandle(approval.run_id).approve(approval.call_id)
        expect(last).to_contain_text("I have cancelled")
        assert not Appointment.objects.active().exists()

        write(page, "Any times tomorrow?")
        page.get_by_text("Options").click()
        look(page, "demo")
        page.locator(".menu button").first.click()
        expect(last).to_contain_text("You are booked for")

        page.get_by_role("link", name="Leaflets").click()
        press(page, "Leaflets")
        press(page, "Cuidados com a pele")
        expect(last).to_contain_text("ligue 192")
        page.context.close()  # First, or a request on its way would fail, and count as an error.
