"""The header's badges, the browser's notifications, and the list of notices."""

from datetime import timedelta

from django.contrib.admin.models import LogEntry
from django.utils import timezone

from tests.admin.helpers import ADMIN, UPDATE, by_tenant, listed, make_user, text_of, waiting
from tests.admin.test_browser import HOSTILE, STRICT, wsgi_server
from tests.support.browser import expect, sign_in
from thena_django import notify_staff
from thena_django.models import Approval, Conversation, Notice, Run

from .helpers import ask_for_a_person, badges, make_worker, send, signed_in

VIEWING = ("view_conversation", "view_approval", "view_outboundmessage", "view_notice")
#: Headless Chromium shows no notification, so this stands in for the class and keeps them.
RECORD_NOTIFICATIONS = """
window.Notification = class {
  static get permission() { return localStorage.permission ?? "default"; }
  static async requestPermission() { return (localStorage.permission = "granted"); }
  constructor(text, { renotify }) { (window.told ??= []).push([text, renotify]); }
};
"""


def make_trouble(tenant):
    conversation = ask_for_a_person(f"s-{tenant}", tenant=tenant)
    conversation.outbound_messages.create(status="failed")
    notify_staff("Did not confirm.", about=conversation)
    waiting(tenant=tenant)


def test_badges_count_what_the_user_may_reach_and_agree_with_their_lists(desk, configure):
    configure(ACCESS_POLICY=by_tenant)
    for tenant in ("north", "south", "play"):
        make_trouble(tenant)
    for model in (Run, Conversation):
        model.objects.filter(tenant="play").update(is_playground=True)
    Conversation.objects.filter(tenant="play").get().outbound_messages.all().delete()
    Notice.objects.filter(tenant="play").delete()
    notify_staff("About nobody.")
    soon = timezone.now() + timedelta(minutes=5)
    Approval.objects.exclude(run__tenant="north").update(expires_at=soon)
    everyday = ("contact.waiting", "approval.pending", "site.notice", "send.failed")
    assert badges(desk) == dict.fromkeys(everyday, 2) | {"site.notice": 3, "approval.expiring": 1}
    north = signed_in(*VIEWING, tenant="north")
    assert badges(north) == dict.fromkeys(everyday, 1)
    for badge in north.get(f"{ADMIN}/notice/badges/").json()["badges"][1:]:
        assert len(listed(north.get(badge["url"]))) == 1
    assert badges(signed_in("view_approval", tenant="north")) == {"approval.pending": 1}
    assert badges(signed_in(tenant="north")) == {}
    assert signed_in(*VIEWING, is_staff=False).get(f"{ADMIN}/notice/badges/").status_code == 302


def test_all_staff_see_that_no_worker_is_alive(desk):
    assert badges(desk) == {}  # A site that only calls `run()` needs none.
    make_worker("only", -1)
    (badge,) = signed_in("view_conversation").get(f"{ADMIN}/notice/badges/").json()["badges"]
    assert (badge["kind"], badge["url"]) == ("worker.missing", "")
    assert badges(signed_in()) == {}
    make_worker("next", 30)
    assert badges(desk) == {"worker.died": 1}


def test_a_notice_that_did_not_get_through_shows_and_is_sent_again(hook, tell, desk):
    tell(crm=hook.destination(INCLUDE_TEXT=True))
    hook.faults.append(410)
    ask_for_a_person(reason="Toothache")
    send()
    assert badges(desk)["notice.undelivered"] == 1
    notice = Notice.objects.get()
    for url in (f"{ADMIN}/notice/?show=undelivered", f"{ADMIN}/notice/{notice.pk}/change/"):
        page = text_of(desk.get(url))
        assert "crm: Failed The service answered 410." in page and "Toothache" not in page
    again = [desk.post(f"{ADMIN}/notice/{notice.pk}/resend/", headers=UPDATE) for _ in range(2)]
    assert [each.json()["level"] for each in again] == ["success", "warning"]
    send()
    assert len(hook.accepted) == LogEntry.objects.count() == 1
    assert "notice.undelivered" not in badges(desk)


def test_a_site_puts_the_badges_on_its_own_pages(desk, settings, tmp_path):
    (tmp_path / "admin").mkdir()
    (tmp_path / "admin/base_site.html").write_text(
        '{% extends "admin/base_site.html" %}{% load thena_admin %}'
        "{% block extrahead %}{{ block.super }}{% thena_badges %}{% endblock %}"
    )
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    for url in ("/admin/", f"{ADMIN}/run/"):
        assert desk.get(url).text.count("badges.js") == 1
    desk.logout()
    assert "badges.js" not in desk.get("/admin/login/").text


def test_badges_and_notifications_in_a_browser(transactional_db, settings, browser):
    settings.MIDDLEWARE = STRICT["MIDDLEWARE"]
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.add_init_script(RECORD_NOTIFICATIONS)
    page.clock.install()

    def count_of(kind):
        page.clock.fast_forward(10_000)
        return page.locator(f'#thena-badges [data-kind="{kind}"] b')

    ask_for_a_person("first")
    with wsgi_server() as server:
        sign_in(page, server.url, make_user("rita", *VIEWING, "handle_notice"))
        page.goto(f"{server.url}{ADMIN}/conversation/")
        expect(count_of("contact.waiting")).to_have_text("1")
        ask_for_a_person("unasked")
        expect(count_of("contact.waiting")).to_have_text("2")
        assert page.evaluate("window.told") is None and page.title().startswith("(2) ")

        top = page.locator("#content").bounding_box()["y"]
        bell = page.get_by_role("button", name="Browser notifications")
        bell.click()
        expect(bell).to_have_attribute("aria-pressed", "true")
        page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")
        ask_for_a_person("third")
        expect(count_of("contact.waiting")).to_have_text("3")
        Conversation.objects.filter(session_id="first").update(waiting_since=None)
        ask_for_a_person("in the first one's place")
        notify_staff(HOSTILE)
        expect(count_of("site.notice")).to_have_text("1")
        page.wait_for_function("() => window.told.length >= 3")
        assert page.evaluate("window.told") == [
            ["3 contacts are waiting for a person", True],
            ["3 contacts are waiting for a person", False],
            ["1 notice for staff", True],
        ]
        assert page.locator("#content").bounding_box()["y"] == top

        page.get_by_role("link", name="1 notice for staff").click()
        expect(page.locator("#result_list")).to_contain_text(HOSTILE[:30])
        expect(count_of("site.notice")).to_have_text("1")
        assert page.evaluate("window.told") is None  # A new page repeats none.
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.get_by_role("button", name="Dismiss").click()
        expect(page.locator('[data-kind="site.notice"]')).to_have_count(0)
        page.close()
    assert Notice.objects.get().dismissed_by.username == "rita"
