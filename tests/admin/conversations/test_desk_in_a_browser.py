"""A shift at the desk, in Chromium and under a strict CSP."""

import pytest
from django.utils import timezone

from tests.admin.helpers import ADMIN, executed, make_user, queued, waiting
from tests.admin.test_browser import HOSTILE, STRICT, wsgi_server
from tests.messaging.helpers import exchange
from tests.messaging.payloads import meta, text
from tests.messaging.stand_ins import meta_error
from tests.messaging.test_waiting import ASKS
from tests.support.browser import expect, sign_in
from thena_django import RunHandle
from thena_django.memory import MemoryScope, add_entry
from thena_django.messaging import take_over
from thena_django.models import ApiKey, Conversation, OutboundMessage, SavedReply, Worker
from thena_django.testing import run_queued, scripted

from .test_inbox import url

INBOX = f"{ADMIN}/inbox/"


@pytest.fixture
def visit(transactional_db, settings, page, boss):
    settings.MIDDLEWARE = STRICT["MIDDLEWARE"]
    with wsgi_server() as server:
        sign_in(page, server.url, boss)
        yield lambda path: page.goto(server.url + path)
        page.close()


@pytest.fixture
def ana(transactional_db, cloud, model):
    """She has asked for a person on WhatsApp."""
    model.answers += ASKS
    exchange(meta(text("Person!")))
    return Conversation.objects.get()


def press(page, name, outcome):
    page.get_by_role("button", name=name).click()
    expect(page.locator("#thena-toasts")).to_contain_text(outcome)


def send(page, words, outcome="Your reply is on its way."):
    page.get_by_label("Reply", exact=True).fill(words)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reply", exact=True)).to_have_value("")
    expect(page.locator("#thena-toasts")).to_contain_text(outcome)


def test_a_contact_waits_until_a_reply_has_left(visit, page, ana, cloud):
    listed = page.locator("#thena-inbox-waiting")
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(url())
    press(page, "Hand back", "The contact still waits for an answer.")
    send(page, "Refused")
    box = page.locator("#thena-reply").bounding_box()
    for toast in page.locator(".thena-toast").all():
        place = toast.bounding_box()
        assert place["y"] + place["height"] < box["y"] < 800 - box["height"]

    visit(INBOX)
    cloud.faults.append(meta_error(131047))
    exchange()
    expect(listed).to_contain_text("A reply failed. 131047")
    visit(url())
    send(page, "Delayed")
    visit(INBOX)
    cloud.faults.append(meta_error(2, "Service unavailable", 503))
    exchange()
    expect(listed).to_contain_text("A reply has not left yet, and will be tried again.")
    page.get_by_role("link", name="1 message could not be sent yet").click()
    expect(page.locator("#thena-rows tbody tr")).to_contain_text(["Delayed"])
    exchange()
    visit(INBOX)
    expect(listed).to_contain_text("Nobody is waiting.")


def test_a_message_that_the_page_had_not_shown_is_not_answered(visit, page, ana):
    visit(url())
    page.evaluate("window.thena.morph = () => {}")  # The page is a moment behind.
    exchange(meta(text("It is bleeding now")))
    press(page, "Mark done", "the contact has just written again")
    send(page, "Take an aspirin.", "The contact wrote just before your reply")
    exchange()
    page.reload()
    expect(page.locator("#thena-hold")).to_contain_text("Waiting for a person")
    press(page, "Mark done", "Marked as done.")
    assert not Conversation.objects.waiting().exists()


def test_send_again_keeps_the_origin(visit, page, cloud, model):
    cloud.faults.append(meta_error(131026))
    exchange(meta(text("Oi")))
    take_over(Conversation.objects.get())
    visit(url())
    press(page, "Send again", "It will be sent again.")
    exchange()
    assert OutboundMessage.objects.values_list("origin", "status").get() == ("bot", "sent")


def test_two_colleagues_share_a_conversation(visit, page, browser, ana, cloud):
    for shortcut, words in {"hi": "Hi, {name}!", "horário": "We open\nat 8.", "x": HOSTILE}.items():
        SavedReply.objects.create(shortcut=shortcut, text=words)
    visit(url())
    root, ritas = page.url.partition(ADMIN)[0], browser.new_page()
    sign_in(ritas, root, make_user("rita", "view_conversation", "take_over_conversation"))
    ritas.goto(root + INBOX)
    listed = ritas.locator("#thena-inbox-waiting")
    expect(listed).to_contain_text("boss is in this chat")

    page.get_by_text("To colleagues").click()
    expect(page.locator("#thena-reply")).to_be_hidden()
    page.get_by_label("Private note", exact=True).fill(HOSTILE)
    press(page, "Add note", "Your note was saved.")
    page.get_by_role("link", name="Choose a colleague").click()
    page.get_by_label("Assigned to").select_option(label="rita")
    page.get_by_role("button", name="Save").click()
    expect(listed).to_contain_text("Assigned to rita")
    ritas.get_by_role("link", name="Unassigned").click()
    expect(listed).not_to_contain_text("Ana")
    ritas.get_by_role("link", name="Mine 1").click()
    listed.get_by_role("link", name="Ana").click()
    expect(ritas.locator(".thena-private .thena-bubble")).to_have_text(HOSTILE)

    box = ritas.get_by_label("Reply", exact=True)
    box.fill("/h")
    box.press("ArrowDown")
    box.press("Enter")
    expect(box).to_have_value("We open\nat 8.")
    box.fill("")
    ritas.get_by_text("Saved replies").click()
    ritas.get_by_role("button", name="/hi").click()
    expect(page.locator("#thena-presence")).to_have_text("rita is typing…")
    box.press("Enter")
    expect(page.locator("#thena-presence")).to_have_text("rita is in this chat")
    exchange()
    assert cloud.texts == ["One moment.", "Hi, Ana!"]
    ritas.goto(root + INBOX)
    expect(page.locator("#thena-presence")).to_be_empty()
    ritas.close()
    page.get_by_label("Delete a private note").click()
    press(page, "Delete this note", "The note was deleted.")


def test_a_message_sent_during_an_approval_comes_before_its_answer(visit, page):
    first = waiting(message="Refund me", session_id="ana")
    queued("Are you there?", session_id="ana")
    RunHandle(first.pk).approve(first.approvals.get().call_id)
    with scripted("**Refunded**.", "I am."):
        run_queued()
    visit(url())
    said = ["Refund me", "Are you there?", "Refunded.", "I am."]
    expect(page.locator(".thena-bubble")).to_have_text(said)
    expect(page.locator(".thena-bubble strong")).to_have_text("Refunded")


def test_search_finds_what_a_desk_types(visit, page):
    waiting(contact_name="João O'Brien", phone_number="+5511987654321", session_id="a")
    executed("Hello.", contact_name="João Silva", phone_number="+5521911112222", session_id="b")
    terms = ["98765", "+5511987", "O\u2019Brien", "João 4321", "joao (11) 98765-4321"]
    for name, typed in {"conversation": terms, "approval": ["Refu", "João 4321"]}.items():
        visit(f"{ADMIN}/{name}/")
        for term in typed:
            page.locator("[name=q]").fill(term)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            expect(page.locator("#thena-rows tbody tr")).to_have_count(1)
            expect(page.locator("#thena-rows")).to_contain_text("O'Brien")


def test_no_list_scrolls_sideways_on_a_phone(visit, page, ana, settings):
    word, now = "W" * 100, timezone.now()
    waiting(message=word, contact_name=word, session_id=word, tenant=word)
    Conversation.objects.update(held_by=(user := make_user(word)), assigned_to=user)
    Conversation.objects.update(taken_over_at=now, held_at=now)
    OutboundMessage.objects.update(status="failed", error=word, text=word)
    add_entry(MemoryScope(dataset=word[:50]), word, key=word, source=word)
    SavedReply.objects.create(shortcut=word[:50], text=word, tenant=word)
    ApiKey.objects.issue(user, word)
    Worker.objects.create(name=word, workflows=[word], capacity=1, heartbeat_at=now, expires_at=now)
    settings.LANGUAGE_CODE = "pt-br"  # Its words are the longer.
    page.set_viewport_size({"width": 390, "height": 844})
    visit(f"{ADMIN}/")
    paths = page.locator("#content th a").evaluate_all("links => links.map(a => a.pathname)")
    assert len(paths) >= 13
    too_wide = """() => [document.documentElement, ...document.querySelectorAll(".results")]
        .some(part => part.scrollWidth > part.clientWidth)"""
    found = []
    for path in [*paths, url(conversation=ana)]:
        visit(path)
        found += [path] * page.evaluate(too_wide)
    assert not found, found
