"""Forms lose nothing: a stale edit is a conflict, a repeat acts once, and names are chosen."""

from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry

from tests.admin.helpers import ADMIN, confirm, failed, text_of
from tests.admin.test_browser import STRICT, wsgi_server
from tests.support.browser import expect, sign_in
from thena_django.memory import MemoryScope, add_entry, edit_entry, entries, search_tool
from thena_django.models import ApiKey, MemoryEntry, Run
from thena_django.testing import run_queued, scripted

MEMORY = f"{ADMIN}/memoryentry"
CLINIC = MemoryScope(dataset="clinic")
ONCE = {"submission": "abc"}


def save(page, **values):
    for label, value in values.items():
        page.get_by_label(label.replace("_", " ")).fill(value)
    page.get_by_role("button", name="Save").click()


def test_memory_and_keys_in_a_browser(transactional_db, settings, browser, page, boss):
    settings.ROOT_URLCONF, settings.MIDDLEWARE = STRICT.values()
    browser.tolerate(r"status of 40[49] .*/memoryentry/\d+/change/")
    entry = add_entry(CLINIC, "We open at 8.")
    with wsgi_server() as server:
        sign_in(page, server.url, boss)
        first, second = page, page.context.new_page()
        for tab in (first, second):
            tab.goto(f"{server.url}{MEMORY}/{entry.pk}/change/")
        save(first, Text="We open at 9.")
        expect(first.get_by_text("The entry was saved.")).to_be_visible()
        save(second, Source="the sign")
        expect(second.locator("#thena-stored")).to_contain_text("We open at 9.")
        expect(second.get_by_label("Source")).to_have_value("the sign")
        assert MemoryEntry.objects.values_list("text", "source").get() == ("We open at 9.", "")

        MemoryEntry.objects.all().delete()
        save(second, Text="We open at 10.")
        expect(second.get_by_role("alert")).to_contain_text("the entry was deleted")
        save(second)
        expect(second.get_by_text("The entry was added.")).to_be_visible()
        assert CLINIC.entries().values_list("text", "source").get() == (
            "We open at 10.",
            "the sign",
        )

        page.goto(f"{server.url}{MEMORY}/add/")
        page.get_by_text("Start a new tenant or dataset").click()
        for name in ("Clinic", "clinics"):
            save(page, Text="We close at 18.", New_dataset=name)
            expect(page.get_by_role("alert")).to_contain_text(f"“{name}” is not “clinic”")
        page.get_by_label("Dataset", exact=True).select_option("clinic")
        save(page, New_dataset="", Expires="2001-01-01T10:00")
        expect(page.get_by_role("alert")).to_contain_text("The expiry is in the past")
        assert MemoryEntry.objects.count() == 1
        save(page)
        expect(page.get_by_text("The entry was added.")).to_be_visible()
        assert CLINIC.entries().count() == 2

        page.goto(f"{server.url}{ADMIN}/apikey/add/")
        page.get_by_label("Name").fill("Kiosk")
        page.get_by_role("button", name="Make the key").click()
        expect(page.get_by_text("Copy it now.")).to_be_visible()
        page.reload()
        expect(page.get_by_text("That key was made already")).to_be_visible()
        assert ApiKey.objects.count() == 1

        run = failed()
        page.goto(f"{server.url}{ADMIN}/run/")
        for retries in (1, 2):  # Each press acts, and its request does not when it comes again.
            with page.expect_response("**/retry/") as pressed:
                page.get_by_role("button", name="Retry").click()
            with scripted(default=RuntimeError("Still away.")):
                run_queued()
            sent = pressed.value.request
            again = page.request.post(sent.url, data=sent.post_data, headers=sent.headers)
            assert "had been sent already" in again.json()["text"]
            run.refresh_from_db()
            assert (run.status, run.retries) == ("failed", retries)
        page.context.close()


@pytest.fixture
def opened(desk):
    """An entry, its page's address, and the version on that page."""
    entry = add_entry(CLINIC, "Two\r\nlines")
    url = f"{MEMORY}/{entry.pk}/change/"
    return entry, url, {"version": desk.get(url).context["form"]["version"].value()}


def test_the_same_edit_twice_is_no_conflict_and_a_conflict_can_be_overruled(desk, opened):
    _, url, version = opened
    assert [desk.post(url, version | {"text": "Mine"}).status_code for _ in "12"] == [302, 302]
    assert LogEntry.objects.count() == 1
    conflict = desk.post(url, version | {"text": "Yours"})
    assert conflict.status_code == 409
    desk.post(url, {"version": conflict.context["form"]["version"].value(), "text": "Yours"})
    assert MemoryEntry.objects.get().text == "Yours"


def test_an_edit_that_lands_while_the_embedder_is_asked_is_a_conflict(desk, opened, monkeypatch):
    entry, url, version = opened

    def edit_meanwhile(text):
        edit_entry(CLINIC, entry.pk, expires=timedelta(days=1))
        return {}

    monkeypatch.setattr(entries, "_vector_of", edit_meanwhile)
    assert desk.post(url, version | {"text": "Mine"}).status_code == 409
    assert MemoryEntry.objects.get().text == entry.text


def test_a_repeat_acts_once_and_a_refused_or_changed_form_is_no_repeat(desk):
    taken = add_entry(CLINIC, "Old", "hours")
    form = ONCE | {"dataset": "clinic", "key": "hours", "text": "New"}
    assert "such an entry already" in text_of(desk.post(f"{MEMORY}/add/", form))
    taken.delete()
    search_tool("clinic")  # The dataset is empty now, and is offered because it has a tool.
    for change, said in [({}, "was added"), ({}, "sent already"), ({"key": "b"}, "was added")]:
        assert said in text_of(desk.post(f"{MEMORY}/add/", form | change, follow=True))
    assert MemoryEntry.objects.count() == 2


def test_reloading_the_outcome_of_an_action_does_not_repeat_it(desk):
    run = failed()
    for _ in "12":
        confirm(desk, "run", "retry", [run], **ONCE)
        with scripted(default=RuntimeError("Still away.")):
            run_queued()
    assert Run.objects.values_list("status", "retries").get() == ("failed", 1)
    assert 'name="submission"' in desk.get(f"{ADMIN}/run/{run.pk}/delete/").text


def test_a_dataset_that_only_another_tenant_has_draws_a_warning(desk):
    add_entry(MemoryScope(tenant="north", dataset="clinic"), "Old")
    page = desk.post(f"{MEMORY}/add/", {"dataset": "clinic", "text": "New"})
    assert "only other tenants have “clinic”" in text_of(page)
    assert MemoryEntry.objects.count() == 1
