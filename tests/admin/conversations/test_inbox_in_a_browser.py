"""A member of staff in Chromium, a contact at Meta's stand-in, and a strict CSP."""

from tests.admin.helpers import ADMIN, make_user
from tests.admin.test_browser import HOSTILE, STRICT, wsgi_server
from tests.messaging.helpers import exchange, heard
from tests.messaging.payloads import meta, status, text
from tests.support.browser import expect, sign_in
from thena_django.models import OutboundMessage
from thena_django.testing import call, scripted


def test_take_over_reply_and_hand_back(transactional_db, settings, cloud, page):
    settings.MIDDLEWARE = STRICT["MIDDLEWARE"]
    answers = [call("transfer_to_human", reason=HOSTILE), "One moment.", "Anything else?"]
    with wsgi_server() as server, scripted(*answers) as model:
        sign_in(page, server.url, make_user("rita", "view_conversation", "take_over_conversation"))
        page.goto(f"{server.url}{ADMIN}/inbox/")
        waiting = page.locator("#thena-inbox-waiting")
        expect(waiting).to_contain_text("Nobody is waiting.")
        exchange(meta(text("I want a person")))
        expect(waiting).to_contain_text(HOSTILE)
        waiting.get_by_role("link", name="Ana").click()

        page.get_by_role("button", name="Take over").click()
        expect(page.locator("#thena-status")).to_have_text("With rita")
        box = page.get_by_label("Reply")
        box.fill("Yes")
        exchange(meta(text("Are you there?")))
        expect(page.locator(".thena-bubble").last).to_have_text("Are you there?")
        expect(box).to_have_value("Yes")
        expect(box).to_be_focused()

        page.get_by_role("button", name="Send").dblclick()
        expect(box).to_have_value("")
        box.fill("Yes")  # The same words again are a new reply.
        box.press("Enter")
        expect(box).to_have_value("")
        exchange()
        assert cloud.texts == ["One moment.", "Yes", "Yes"]
        exchange(
            meta(status(OutboundMessage.objects.latest("pk").external_id, "read"), key="statuses")
        )
        expect(page.locator(".thena-delivery")).to_have_text(["Sent", "Sent", "Read"])

        page.get_by_role("button", name="Hand back").click()
        expect(page.locator("#thena-status")).to_have_text("With the bot")
        exchange(meta(text("Thanks")))
        expect(page.locator(".thena-bubble").last).to_have_text("Anything else?")
        assert "Are you there?" in heard(model)
        page.close()
