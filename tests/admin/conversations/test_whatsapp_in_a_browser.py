"""The services' odder cases as staff meet them in Chromium, one after another on one page."""

from dataclasses import dataclass
from typing import Any

import pytest

from tests.admin.helpers import ADMIN, make_user
from tests.admin.test_browser import HOSTILE, STRICT, wsgi_server
from tests.execution.files.helpers import PDF
from tests.messaging import stand_ins
from tests.messaging.helpers import exchange
from tests.messaging.payloads import ANA, ANA_LID, BIA, item, meta, text, upsert
from tests.outbox.test_interim_text import OPEN, beside
from tests.support.browser import expect, sign_in
from tests.transports import test_context as samples
from tests.transports.test_environment import REFUSAL, behind_a_proxy, use_netrc
from thena_django import erase, send
from thena_django.models import Conversation, Run
from thena_django.testing import scripted

TEMPLATES = [{"NAME": "reminder", "TEXT": "{{1}} at {{2}}"}]
LONG_AGO = {"user": None, "at": 1_700_000_000}


@dataclass
class Desk:
    page: Any
    url: str
    cloud: stand_ins.Meta
    phone: stand_ins.Evolution
    request: pytest.FixtureRequest

    def use(self, service, options=None, **keys):
        self.request.getfixturevalue("open_inbox")(service, options, TEMPLATES=TEMPLATES, **keys)

    @property
    def chat(self):
        return self.page.locator("#thena-transcript")

    def reads(self, *phrases):
        """Open the latest conversation, and find each phrase in its chat."""
        self.page.goto(
            f"{self.url}{ADMIN}/conversation/{Conversation.objects.latest('pk').pk}/change/"
        )
        for words in phrases:
            expect(self.chat).to_contain_text(words)

    def finds_problem(self, words):
        self.page.goto(f"{self.url}{ADMIN}/inboundmessage/")
        expect(self.page.locator("#content")).to_contain_text(words)


def text_beside_a_tool_call(desk):
    with scripted(beside(OPEN), "", beside("And Saturdays."), "Anything else?"):
        exchange(meta(text("When do you open?")))
        exchange(meta(text("Which days?")))
    desk.reads(OPEN, "not sent And Saturdays.")
    expect(desk.chat.locator(".thena-delivery")).to_have_text(["Sent", "Sent"])
    assert desk.cloud.texts == [OPEN, "Anything else?"]


def an_advert(desk):
    exchange(meta(text("How much is this?", referral=samples.REFERRAL)))
    desk.reads(f"{samples.ADVERT} How much is this?")


def other_kinds_with_text(desk):
    desk.use(desk.phone)
    exchange(upsert({"orderMessage": samples.ORDER}), upsert({"templateMessage": samples.TEMPLATE}))
    desk.reads("BRL 25.00; By Friday", "It is 1234")
    expect(desk.chat).not_to_contain_text("cannot be shown")


def a_sealed_edit_and_a_pin(desk):
    desk.use(desk.phone)
    exchange(upsert("Monday", id="A1"))
    exchange(samples.sealed_edit("A1"), upsert({"pinInChatMessage": {"type": 1}}, from_me=True))
    desk.reads("Monday The contact edited a message")
    expect(desk.page.locator("#thena-status")).to_have_text("With the bot")
    assert Run.objects.count() == 1


def a_dropped_user_id(desk):
    desk.use(desk.phone)
    exchange(samples.as_in_2_3_7(desk.phone, "By phone"))
    exchange(upsert("By id", jid=ANA_LID, alt=None))
    desk.reads("By phone", "By id")
    exchange(samples.as_in_2_3_7(desk.phone, "A stranger", lid="99@lid"))
    desk.reads("A stranger")
    expect(desk.chat).not_to_contain_text("By phone")
    desk.finds_problem("This Evolution server leaves")


def a_placeholder_and_a_new_number(desk):
    exchange(meta(lost := samples.unavailable(**LONG_AGO)))
    exchange(meta(text("Book Monday", id=lost["id"], **LONG_AGO)))
    notice = {"type": "customer_changed_number", "customer": ANA, "wa_id": BIA}
    exchange(meta(item("system", notice, user=None)))
    desk.reads("could not pass this message on", "Book Monday")
    expect(desk.page.locator("#content")).to_contain_text(f"+{BIA}")


def a_template_in_the_sites_language(desk):
    settings, page = desk.request.getfixturevalue("settings"), desk.page
    exchange(meta(text("Oi", **LONG_AGO)))
    desk.reads("Oi")
    page.locator("[data-key=window]").get_by_role("link", name="Send a template").click()
    page.get_by_label("{{1}}").fill("Monday")
    page.get_by_label("{{2}}").fill("9:00")
    page.get_by_role("button", name="Send").click()
    expect(desk.chat).to_contain_text("Monday at 9:00")
    settings.LANGUAGE_CODE = "zh-hans"
    desk.use(desk.cloud)
    exchange()
    settings.LANGUAGE_CODE = "en"
    assert desk.cloud.sent[-1].body["template"]["language"] == {"code": "zh_CN"}


def a_refusing_proxy_and_a_netrc(desk):
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_netrc(monkeypatch, desk.request.getfixturevalue("tmp_path"))
        desk.use(desk.cloud, {"base_url": desk.cloud.url.replace("http", "https")})
        send("clinic", f"+{ANA}", "Results are in.")
        with behind_a_proxy(monkeypatch, REFUSAL):
            exchange()
        desk.reads("Pending", "could not be reached")
        desk.use(desk.cloud)
        exchange()
    desk.reads("Results are in.")
    expect(desk.chat.locator(".thena-delivery")).to_have_text("Sent")


def nested_emphasis_and_a_bold_link(desk):
    with scripted("**a **b** c** **[Map](https://x.test/m)**"):
        exchange(meta(text("Where?")))
    desk.page.goto(f"{desk.url}{ADMIN}/outboundmessage/")
    expect(desk.page.locator("#result_list")).to_contain_text("*a b c* *Map* (https://x.test/m)")


def a_file_and_a_list_from_staff(desk):
    exchange(meta(text("Oi")))
    desk.reads("Oi")
    page, exam = desk.page, {"name": "exam.pdf", "mimeType": "application/pdf", "buffer": PDF}
    page.get_by_role("link", name="Send files or options").click()
    page.get_by_label("Message", exact=True).fill("Which?")
    page.get_by_label("Images and documents").set_input_files(exam)
    page.get_by_label("Options to choose from").fill(f"Yes\nNo | {HOSTILE[:60]}")
    page.get_by_label("Show them as").select_option("menu")
    page.get_by_role("button", name="Send").click()
    expect(desk.chat.locator(".thena-choices li")).to_have_text(["Yes", f"No {HOSTILE[:60]}"])
    exchange()
    assert [each.body["type"] for each in desk.cloud.sent] == ["text", "document", "interactive"]


CASES = [
    text_beside_a_tool_call,
    an_advert,
    other_kinds_with_text,
    a_sealed_edit_and_a_pin,
    a_dropped_user_id,
    a_placeholder_and_a_new_number,
    a_template_in_the_sites_language,
    a_refusing_proxy_and_a_netrc,
    nested_emphasis_and_a_bold_link,
    a_file_and_a_list_from_staff,
]


def test_each_case(transactional_db, settings, cloud, model, page, request):
    settings.MIDDLEWARE = STRICT["MIDDLEWARE"]
    may = [f"view_{each}" for each in ("conversation", "inboundmessage", "outboundmessage")]
    with stand_ins.Evolution() as phone, wsgi_server() as server:
        sign_in(page, server.url, make_user("rita", "take_over_conversation", *may))
        desk = Desk(page, server.url, cloud, phone, request)
        for case in CASES:
            desk.use(cloud)
            case(desk)
            page.goto("about:blank")  # Or it would poll for a conversation that is gone.
            cloud.sent.clear()
            for session_id in list(Conversation.objects.values_list("session_id", flat=True)):
                erase(session_id=session_id)
