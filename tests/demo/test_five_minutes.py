"""A head of support's job in Chromium: edit a prompt, try it, publish it and roll it back."""

import pytest
from django.core.management import call_command

from project.clinic.models import Appointment
from tests.chat.test_browser import press, write
from tests.support import axe
from tests.support.browser import expect, sign_in
from thena_django.models import Conversation, Message, OutboundMessage, ReplayResult, Run

from .site import serve

pytestmark = pytest.mark.django_db(transaction=True)

EDIT = """
Transfer to a human when the patient mentions "refund".
Offer no times before 10:00."""


def what_patients_have():
    models = (Appointment, Conversation, Message, OutboundMessage, Run)
    return [list(model.objects.order_by("pk").values()) for model in models]


def follow(page, name):
    page.locator("#content").get_by_role("link", name=name).click()


def test_edit_try_read_publish_and_roll_back(page, admin_user):
    call_command("seed_clinic", "--history")
    before = what_patients_have()
    assert Appointment.objects.count() == 1

    with serve(STAND_IN_SECONDS_PER_WORD="0") as site:
        sign_in(page, site.url, admin_user)
        page.goto(f"{site.url}/admin/thena_django/promptversion/")
        follow(page, "New draft")
        prompt = page.get_by_label("Prompt", exact=True)
        prompt.fill(prompt.input_value() + EDIT)
        press(page, "Save draft")

        follow(page, "Try it")
        page.get_by_label("Let read-only tools run").check()
        press(page, "Estimate the cost")
        expect(page.locator(".thena-figures")).to_contain_text("Runs12")
        press(page, "Start")
        expect(page.locator("#thena-status")).to_have_text("Completed")

        expect(page.locator("#thena-tabs")).to_contain_text("No difference 9")
        refund = page.locator(".thena-result", has_text="Now calls transfer_to_human")
        expect(refund).to_contain_text("It ignored my question.")
        expect(page.locator("mark").first).to_have_text('from_time: "10:00:00"')
        expect(page.get_by_text("Ran, read-only, on today's data.")).to_have_count(2)
        refund.get_by_role("button", name="Better").click()
        expect(refund.get_by_role("button", pressed=True)).to_have_text("Better")
        expect(refund.get_by_role("button", name="Better")).to_be_focused()
        assert ReplayResult.objects.get(verdict="better").run.contact_name == "João Batista"
        assert axe.findings(page, "#content") == []

        follow(page, "Publish")
        expect(page.locator("#thena-trials")).to_contain_text("not been tried on the test cases")
        press(page, "Publish")
        page.get_by_role("link", name="Roll back").wait_for()
        assert what_patients_have() == before

        chat = page.context.new_page()
        chat.goto(site.url)
        write(chat, "Any times tomorrow?")
        answer = chat.locator(".bubble", has_text="Which one shall I book?")
        expect(answer).to_contain_text("10:00")
        expect(answer).not_to_contain_text("09:00")

        follow(page, "Roll back")
        press(page, "Roll back")
        page.locator(".messagelist .success").wait_for()
        write(chat, "Any times tomorrow?")
        expect(answer.nth(1)).to_contain_text("09:00")
        page.context.close()  # First, or a request on its way would fail, and count as an error.
