"""The widget in Chromium, on a page with hostile CSS and a strict Content Security Policy."""

import os
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from django.conf import settings as site_settings
from django.db.models import F
from pytest_django.live_server_helper import LiveServer

from tests.support import axe
from tests.support.browser import expect, sign_in
from tests.support.model_server import ModelServer, Reply, call, calls
from tests.support.processes import ROOT, daphne
from tests.support.waiting import eventually
from thena_django import messaging, start
from thena_django.models import Conversation, Message, Rating, Run
from thena_django.testing import run_queued, scripted

from .helpers import SUPPORT

pytestmark = pytest.mark.django_db(transaction=True)

CHAT = SUPPORT | {
    "WORKFLOW": "chat.shop",
    "TITLE": "Support",
    "GREETING": "Hello! How can we help?",
    "SUGGESTIONS": ["Where is my order?", "Do you ship abroad?"],
    "ACTIVITIES": {"find_order": "Looking for your order"},
}
MIDDLEWARE = [*site_settings.MIDDLEWARE, "tests.admin.strict_site.content_security_policy"]
PHONE = {"viewport": {"width": 390, "height": 780}}
PICTURE = ROOT / "docs/images/inbox.png"
TABLE = """Order **7** is on its way: see https://shop.example/7.

| Item | Price |
|---|---|
| Tea | `4.50` |

![pixel](https://evil.example/p.png) <img src=x onerror=alert(1)>"""


def serve(model, port=None):
    providers = {"default": model.provider_settings(vision=True, documents=True)}
    thena = {"PROVIDERS": providers, "CHATS": {"support": CHAT}, "POLL_SECONDS": 0.1}
    return daphne(port=port, THENA=thena, ROOT_URLCONF="tests.chat.site", MIDDLEWARE=MIDDLEWARE)


@contextmanager
def visiting(browser, *replies):
    with ModelServer(*replies, respond=echo) as model, serve(model) as site:
        yield site.url, model
        assert browser.close() == []  # First, or a request on its way would count as an error.


def echo(request):
    return f"Heard {request.messages[-1]['content']}"


def open_chat(page, url):
    page.goto(url)
    page.locator(".launcher[aria-expanded=false]").or_(page.get_by_role("dialog")).wait_for()
    page.locator("thena-chat").evaluate("chat => chat.open()")
    return page


def write(page, text):
    page.get_by_label("Your message").fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def shows(page, *texts):
    expect(page.locator(".items :is(.bubble, .notice)")).to_have_text(list(texts))


def look(page, name):
    """Check it with axe. With THENA_SCREENSHOTS naming a folder, also keep a picture."""
    if folder := os.environ.get("THENA_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")
    assert axe.findings(page, "thena-chat") == []


def test_visitors_and_tenants_are_kept_apart_in_every_tab(browser):
    with visiting(browser) as (url, _):
        ana, bia, requests = browser.new_page(), browser.new_page(), []
        ana.on("request", lambda request: requests.append(request.url))
        ana.goto(url, wait_until="networkidle")
        assert not [each for each in requests if "/thena/" in each]
        press(ana, "Support")
        expect(ana.get_by_label("Suggested questions")).to_be_visible()
        assert ana.context.cookies() == []
        tab = open_chat(ana.context.new_page(), url)
        write(ana, "Ana")
        write(open_chat(bia, url), "Bia")
        for page, name in ((ana, "Ana"), (tab, "Ana"), (bia, "Bia")):
            shows(page, name, f"Heard {name}")

        bia.context.add_cookies([{"name": "tenant", "value": "south", "url": url}])
        open_chat(bia, url)
        expect(bia.get_by_label("Suggested questions")).to_be_visible()
        write(bia, "South")
        shows(bia, "South", "Heard South")
        assert Conversation.objects.get(tenant="south").runs.count() == 1

        # Neither of these pages has a widget that could tell the other tabs.
        account = ana.context.new_page()
        account.goto(f"{url}/in/ana")
        eventually(Conversation.objects.filter(user__username="ana").exists)
        write(tab, "Again")
        for page in (ana, tab):
            shows(page, "Ana", "Heard Ana", "Again", "Heard Again")
        tab.get_by_label("Your message").fill("My card is 4111")
        account.goto(f"{url}/out")
        for page in (ana, tab):
            shows(page)
            expect(page.get_by_label("Your message")).to_have_value("")
        assert "4111" not in tab.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_a_whole_visit_with_an_upload_a_hand_off_and_a_follow_up(browser, admin_user):
    cut = Reply(["Once upon", " a time"], hold=threading.Event())
    offer = calls(call("offer_choices", options=["Keep it", "Return it"]))
    replies = calls(call("find_order", number=7)), TABLE, offer, "Nice photo.", "Kept.", cut
    with visiting(browser, *replies) as (url, model):
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        open_chat(page, url)
        expect(page.get_by_label("Your message")).to_be_focused()
        expect(page.get_by_label("Suggested questions")).to_be_visible()
        look(page, "greeting")
        press(page, "Where is my order?")
        expect(page.get_by_role("cell", name="Tea")).to_be_visible()
        expect(page.locator(".announcer")).to_contain_text("Assistant: Order 7 is on its way")
        expect(page.locator(".items img")).to_have_count(0)
        expect(page.get_by_role("link", name="https://shop.example/7", exact=True)).to_be_visible()
        expect(page.locator(".rich").first).to_have_css("text-transform", "none")
        press(page, "Not helpful")
        page.get_by_label("Add a comment").fill("Too terse")
        look(page, "markdown")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Thank you.")).to_be_visible()
        assert Rating.objects.values_list("value", "comment").get() == ("down", "Too terse")

        pdf = {"name": "bill.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.4"}
        picture = {"name": "box.png", "mimeType": "image/png", "buffer": PICTURE.read_bytes()}
        page.locator("[type=file]").set_input_files(pdf | {"mimeType": "text/html"})
        expect(page.get_by_role("alert")).to_contain_text("Only photos")
        page.locator("[type=file]").set_input_files([picture, pdf])
        write(page, "It came like this")
        expect(page.get_by_alt_text("box.png")).not_to_have_js_property("naturalWidth", 0)
        press(page, "Keep it")
        expect(page.locator(".bubble").last).to_have_text("Kept.")
        assert ("image", "image/png", picture["buffer"]) in model.requests[2].transcript
        assert ("file", "application/pdf", pdf["buffer"]) in model.requests[2].transcript

        write(page, "A story")
        expect(page.locator(".bubble").last).to_have_text("Once upon")
        press(page, "Stop")
        assert cut.client_closed.wait(20)
        expect(page.locator(".notice")).to_contain_text("Stopped.")

        model.script(calls(call("transfer_to_human", reason="Asked")), "One moment.")
        write(page, "A person, please")
        expect(page.locator(".held")).to_be_visible()
        expect(page.locator(".bubble").last).to_have_text("One moment.")
        page.keyboard.press("Escape")
        expect(page.locator(".launcher")).to_be_focused()
        conversation, desk = Conversation.objects.get(), browser.new_page()
        sign_in(desk, url, admin_user)
        desk.goto(f"{url}/admin/thena_django/conversation/{conversation.pk}/change/")
        expect(desk.locator("img[src*=attachment]")).not_to_have_js_property("naturalWidth", 0)
        desk.close()
        menu = messaging.Menu(
            [messaging.Choice("Refund", "r", "In 3 days"), "Swap"], label="What now?"
        )
        messaging.reply(conversation, "This is Rita.", attachments=[menu])
        expect(page.locator(".unread b")).to_have_text("1")
        messaging.hand_back(conversation)
        model.script("Did it arrive?")
        start("chat.shop", "Ask them", session_id=conversation.session_id, from_site=True)
        cited = [{"title": "<i>Returns</i>", "page": 2, "url": "https://shop.example/r"}]
        Message.objects.filter(content="Kept.").update(rich={"citations": cited})
        page.reload()
        expect(page.locator(".unread b")).to_have_text("2")
        look(page, "unread")

        page.set_viewport_size(PHONE["viewport"])
        page.emulate_media(color_scheme="dark")
        open_chat(page, f"{url}/?language=pt-br")
        expect(page.locator(".bubble").last).to_have_text("Did it arrive?")
        expect(page.locator(".notice")).to_contain_text("Interrompido.")
        source = page.get_by_role("link", name="<i>Returns</i>, p. 2")
        expect(source).to_have_attribute("href", cited[0]["url"])
        expect(page.locator(".held")).to_be_hidden()
        box = page.get_by_role("dialog").bounding_box()
        assert box == {"x": 0, "y": 0} | PHONE["viewport"]
        page.get_by_role("button", name="Enviar", exact=True).press("Tab")
        expect(page.get_by_label("Fechar o chat")).to_be_focused()
        page.get_by_text("What now?").click()
        look(page, "phone")
        press(page, "Refund In 3 days")
        expect(page.locator(".bubble").last).to_have_text(re.compile("Heard Refund.*id: r", re.S))
        assert not re.search("Ask them|tool-result", page.get_by_role("log").inner_text())


def test_a_kill_of_the_server_in_mid_answer_loses_and_doubles_nothing(browser, page):
    browser.tolerate("net::ERR_|WebSocket connection to")
    begun = Reply(["Good ", "morning."], hold=threading.Event())
    with ModelServer(begun, "Good evening.", respond=echo) as model:
        with serve(model) as site:
            write(open_chat(page, site.url), "One")
            shows(page, "One", "Good")
            page.reload()
            shows(page, "One", "Good")
        expect(page.locator(".offline")).to_be_visible()
        write(page, "Two")
        expect(page.get_by_text("Sending…")).to_be_visible()
        Run.objects.update(lease_expires_at=F("created_at"))  # In place of waiting it out.

        def lose_the_response(route):
            route.fetch()
            route.abort()

        with serve(model, site.port):
            expect(page.get_by_text("Heard Two").first).to_be_visible()
            page.route("**/messages?*", lose_the_response, times=1)
            write(page, "Three")
            expect(page.locator(".bubble").last).to_have_text("Heard Three")
            texts = page.locator(".items :is(.bubble, .notice)").all_inner_texts()
            said = ["One", "Two", "Three", "Good evening.", "Heard Two", "Heard Three"]
            assert sorted(texts) == sorted(said) and Message.objects.count() == len(said)
            expect(page.locator(".offline")).to_be_hidden()


@pytest.fixture
def wsgi_url(transactional_db, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "tests.chat.site.nonces_only"]
    server = LiveServer("127.0.0.1")
    yield server.url
    server.stop()


def test_under_wsgi_an_inline_chat_polls_and_asks_the_page_for_a_captcha(
    wsgi_url, browser, page, configure, settings
):
    browser.tolerate("status of 403")
    settings.ROOT_URLCONF = "tests.chat.site"
    configure(CHATS={"support": CHAT | {"CAPTCHA": lambda request, token: token == "solved"}})
    sockets = []
    page.on("websocket", sockets.append)
    page.goto(f"{wsgi_url}/?inline=1")
    expect(page.get_by_label("Suggested questions")).to_be_visible()
    write(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text("not a robot")
    expect(page.get_by_label("Your message")).to_have_value("Hello")
    expect(page.locator(".panel")).to_have_css("display", "flex")
    page.evaluate("addEventListener('thena-chat:captcha', e => e.detail.respondWith('solved'))")
    press(page, "Send")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    look(page, "inline")
    with scripted("Hi **there**"):
        run_queued()
    shows(page, "Hello", "Hi there")
    conversation, later = Conversation.objects.get(), [f"Line {n}" for n in range(50)]
    for text in later:
        conversation.add_message("assistant", text)
    page.locator("thena-chat").evaluate("chat => chat.refresh()")
    shows(page, *later)
    expect(page.get_by_text("Line 49", exact=True)).to_be_in_viewport()
    press(page, "Show earlier messages")
    shows(page, "Hello", "Hi there", *later)
    expect(page.get_by_text("Line 0", exact=True)).to_be_in_viewport()
    assert sockets == [] and browser.close() == []
