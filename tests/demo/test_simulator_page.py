"""The simulator in Chromium, against the demo's own settings under Daphne."""

import re
import threading

import pytest

from project.clinic.models import Appointment
from tests.chat.test_browser import write as write_in_widget
from tests.execution.files.helpers import EXAM
from tests.support.browser import expect, sign_in
from tests.support.model_server import ModelServer, Reply, call, calls
from tests.support.waiting import eventually
from thena_django import Image, send
from thena_django.messaging import Buttons, reply
from thena_django.models import Conversation, OutboundMessage

from .helpers import day, slot_at
from .site import serve

pytestmark = pytest.mark.django_db(transaction=True)

MARKUP = "<img src=x onerror=alert(1)>"
CLIP = ("x", "y", "width", "height")


def write(page, text):
    page.wait_for_load_state()  # Until the page's script runs, Enter only breaks the line.
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


@pytest.mark.usefixtures("clinic", "simulator")
def test_from_a_booking_to_its_reminder_and_a_word_with_staff(page, admin_user):
    answer = Reply(["**Booked**, _see_ ~~you~~ ", f"`a_b_c` {MARKUP}"], hold=threading.Event())
    script = [calls(call("book_slot", slot_id=slot_at(5).pk)), answer]
    script += 2 * [calls(call("transfer_to_human", reason="Asked")), "One moment."]
    with ModelServer(*script) as model, serve(OPENAI_BASE_URL=model.base_url) as site:
        page.goto(site.url)
        page.get_by_role("link", name="Simulator").click()
        last = page.locator("#bubbles .bubble").last
        write(page, "Book it")
        expect(page.get_by_text("typing…")).to_be_visible()
        expect(last.get_by_role("img", name="Read")).to_be_visible()
        answer.hold.set()
        expect(last.locator("strong, em, s, code")).to_have_text(["Booked", "see", "you", "a_b_c"])
        expect(last).to_contain_text(MARKUP)
        expect(page.get_by_text("typing…")).to_have_count(0)
        assert Appointment.objects.get().patient.name == "Ana Souza"
        eventually(OutboundMessage.objects.filter(status="read").exists)

        page.get_by_role("button", name="Send the reminder now").click()
        expect(last).to_contain_text("at 09:00 with Dr. Helena Costa")
        last.get_by_role("button", name="Cancel my appointment").click()
        expect(last).to_contain_text("One moment.")
        expect(page.get_by_text("Staff hold this chat")).to_be_visible()
        reply(Conversation.objects.get(), "Rita *here*.")
        expect(last.locator("strong")).to_have_text("here")

        sign_in(page, site.url, admin_user)
        with page.expect_popup() as opened:
            page.get_by_role("link", name="See this chat in the admin").click()
        expect(opened.value.locator("#content")).to_contain_text("One moment.")
        opened.value.close()

        page.set_viewport_size({"width": 320, "height": 640})
        page.reload()
        expect(last).to_contain_text("Rita here.")
        assert page.evaluate("document.documentElement.scrollWidth") == 320

        page.get_by_role("link", name="Reception").click()
        write_in_widget(page, "A person, please")
        expect(page.locator(".banner.held")).to_be_visible()
        reply(Conversation.objects.get(inbox=""), "Rita again.")
        said = ["A person, please", "One moment.", "Rita again."]
        expect(page.get_by_role("log").locator(".bubble")).to_contain_text(said)
        page.context.close()  # First, or a request on its way would fail, and count as an error.


@pytest.mark.usefixtures("clinic", "simulator")
def test_tapping_a_listed_slot_books_it_and_staff_send_files_and_buttons(page):
    with serve() as site:
        page.goto(f"{site.url}/simulator/")
        last = page.locator("#bubbles .bubble").last
        write(page, f"Any times with Dr. Costa on {day(5)}?")
        last.get_by_role("button", name="Options").click()
        page.get_by_role("dialog").get_by_role("button", name="09:00").click()
        expect(last).to_contain_text("You are booked")
        expect(last.get_by_role("button")).to_have_count(0)
        assert Appointment.objects.get().slot == slot_at(5)

        conversation = Conversation.objects.get()
        picture = Image("image/png", page.screenshot(clip=dict.fromkeys(CLIP, 60)))
        reply(conversation, "Coming?", attachments=[picture, EXAM, Buttons(["Yes", "No"])])
        last.get_by_role("button", name="Yes").click()
        expect(last).to_have_class(re.compile("own"))
        expect(page.get_by_role("img", name="An image")).to_have_js_property("naturalWidth", 60)
        link = page.get_by_role("link", name="exam.pdf").get_attribute("href")
        assert page.request.get(site.url + link).body() == EXAM.content

        send("simulator", conversation.session_id, "**a **b** c** **[Map](https://x.test/m)**")
        expect(last.locator("[data-text]")).to_have_text("a b c Map (https://x.test/m)")
        page.context.close()
