"""Staff draft, compare, publish and roll back in the admin."""

import html
import re

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.test import Client

from tests.admin.helpers import ADMIN, by_tenant, executed, make_user, queued, run_url, text_of
from tests.execution.helpers import agent
from tests.prompts.helpers import TWO_PROVIDERS, published, use_template
from thena_django import prompts
from thena_django.audit import prompts as audit
from thena_django.models import PromptVersion
from thena_django.models.access import visible_to
from thena_django.prompts.versions import edit_draft

VERSIONS = f"{ADMIN}/promptversion"
NEW = f"{VERSIONS}/add/?agent=Desk"
HISTORY = f"{VERSIONS}/versions/?agent=Desk"
ROLL_BACK = f"{VERSIONS}/roll_back/?agent=Desk"
VERBS = ("draft", "publish", "roll_back")


@pytest.fixture(autouse=True)
def desk_agent(db, configure):
    configure(PROVIDERS=TWO_PROVIDERS)
    return agent(prompt="Be kind.\nAnswer briefly.", editable_prompt=True)


def url(version, view="change"):
    return f"{VERSIONS}/{version.pk}/{view}/"


def submit(client, page, **typed):
    """Send the page's own form, with its hidden fields as they were when it was shown."""
    main = page.text.partition('id="content-main"')[2]
    attributes, inner = re.search(
        r'<form([^>]*method="post"[^>]*)>(.*?)</form>', main, re.S
    ).groups()
    hidden = re.findall(r'<input type="hidden" name="(\w+)"(?: value="([^"]*)")?', inner)
    action = re.search(r'action="([^"]*)"', attributes)
    address = html.unescape(action[1]) if action else page.wsgi_request.get_full_path()
    return client.post(address, dict(hidden) | typed, follow=True)


def refused(response):
    assert response.status_code == 409
    return html.unescape(response.text)


def live_text(tenant=""):
    return getattr(prompts.live_version("Desk", tenant=tenant), "text", None)


def staff(*verbs, tenant=""):
    codenames = [f"{verb}_promptversion" for verb in ("view", *verbs)]
    client = Client()
    client.force_login(make_user(f"{verbs} {tenant}", *codenames, tenant=tenant))
    return client


def test_staff_draft_compare_publish_and_roll_back(desk):
    assert "New draft Whole site In use The code's" in text_of(desk.get(f"{VERSIONS}/"))
    form = desk.get(NEW)
    assert "Be kind.\nAnswer briefly.</textarea>" in form.text
    typed = {"text": "Be kind.\r\nAnswer <b>fully</b>.", "provider": "cheap", "note": "Longer"}
    page = submit(desk, form, **typed)
    assert "had been sent already" in text_of(submit(desk, form, **typed))
    first = PromptVersion.objects.get()
    assert (first.text, live_text()) == ("Be kind.\nAnswer <b>fully</b>.", None)
    assert "Answer <mark>briefly</mark>." in page.text
    assert "Answer <mark>&lt;b&gt;fully&lt;/b&gt;</mark>." in page.text
    assert "Provider − As in the code + cheap" in text_of(page)

    asked = desk.get(url(first, "publish"))
    assert "Runs that begin from now on use it" in text_of(submit(desk, asked))
    assert "published already" in text_of(submit(desk, asked))
    assert "Desk v1" in text_of(desk.get(run_url(executed("Hi", workflow="desk"))))

    second, third = published("Second"), published("Third")
    assert "− Version 2 + Version 3" in text_of(desk.get(url(third)))
    assert "− Version 1 + Version 3" in text_of(desk.get(f"{url(third)}?with={first.pk}"))
    assert "− The code's prompt + Version 3" in text_of(desk.get(f"{url(third)}?with=code"))
    for query, expected in {"": "Second", f"&to={third.pk}": "Third", "&to=none": None}.items():
        submit(desk, desk.get(ROLL_BACK + query), reason="Too <i>curt</i>")
        assert live_text() == expected
    assert "Desk: the code's prompt" in text_of(desk.get(run_url(executed("Hi", workflow="desk"))))

    history = text_of(desk.get(HISTORY))
    assert "Rolled back to: The code's prompt Too <i>curt</i> boss" in history
    assert re.findall(r"(Published|Rolled back to): Version (\d)", history) == [
        *(("Rolled back to", number) for number in "32"),
        *(("Published", number) for number in "321"),
    ]
    logged = LogEntry.objects.filter(object_id__in=[first.pk, second.pk]).order_by("pk")
    assert [(each.object_repr, each.get_change_message()) for each in logged] == [
        ("Desk v1", "Added."),
        ("Desk v1", "Publish"),
        ("Desk v2", "Roll back to this version: Too <i>curt</i>"),
        ("Desk v2", "Roll back from this version: Too <i>curt</i>"),
    ]


def test_nothing_is_published_rolled_back_or_deleted_that_the_page_did_not_show(desk, desk_agent):
    draft = prompts.create_draft("Desk", "Mine", tenant="north")
    asked, to_delete = desk.get(url(draft, "publish")), desk.get(url(draft, "delete"))
    edit_draft(draft, text="Edited", provider="", note="")
    assert "Someone edited the draft" in refused(submit(desk, to_delete))
    asked = submit(desk, asked)
    assert "Someone edited the draft" in refused(asked) and "Edited" in asked.text

    published("A colleague's")
    asked = submit(desk, asked)
    assert "Someone published or rolled back" in refused(asked)
    assert "The site's version 1 was published after this draft was begun" in refused(asked)

    desk_agent.prompt = "Deployed since."
    asked = submit(desk, asked)
    assert "prompt changed after you opened" in refused(asked)
    assert live_text("north") == "A colleague's"
    submit(desk, asked)
    assert live_text("north") == "Edited"

    asked = desk.get(ROLL_BACK)
    published("Newer")
    assert "Someone published or rolled back" in refused(submit(desk, asked))
    assert live_text() == "Newer"


def test_a_publication_in_the_instant_before_ones_own_is_not_replaced(desk, monkeypatch):
    asked = desk.get(url(prompts.create_draft("Desk", "Mine"), "publish"))
    publish = audit.publish

    def be_overtaken(*arguments):
        published("A colleague's")
        publish(*arguments)

    monkeypatch.setattr(audit, "publish", be_overtaken)
    assert "Someone published or rolled back" in refused(submit(desk, asked))
    assert live_text() == "A colleague's"


def test_what_was_typed_survives_an_edit_a_publication_or_a_deletion_by_someone_else(desk):
    draft = prompts.create_draft("Desk", "First", tenant="north")
    form = desk.get(url(draft, "edit"))
    edit_draft(draft, text="Theirs", provider="", note="")
    form = submit(desk, form, text="Mine")
    assert "Theirs" in refused(form) and "Mine</textarea>" in form.text
    submit(desk, form, text="Mine")
    draft.refresh_from_db()
    assert draft.text == "Mine"

    doomed = prompts.create_draft("Desk", "Doomed", tenant="north")
    forms = [desk.get(url(each, "edit")) for each in (draft, doomed)]
    prompts.publish(draft)
    submit(desk, desk.get(url(doomed, "delete")))
    for form in forms:
        form = submit(desk, form, text="Late")
        assert "was published or deleted" in refused(form) and "Late</textarea>" in form.text
        assert '<option value="north" selected>' in form.text
        submit(desk, form, text="Late", tenant="north")
    assert "cannot change" in text_of(desk.post(url(draft, "delete"), follow=True))
    texts = PromptVersion.objects.filter(tenant="north").order_by("number")
    assert [each.text for each in texts] == ["Mine", "Late", "Late"]


def test_the_form_says_what_would_not_work(desk, desk_agent, settings):
    def answer_to(text, **more):
        return text_of(submit(desk, desk.get(NEW), text=text, **more))

    assert "has 50,001 characters, and the most is 50,000" in answer_to("a" * 50_001)
    assert "Null characters are not allowed" in answer_to("a\0")
    assert "nothing would fill {{ today }}" in answer_to("It is {{today}}")
    assert "Select a valid choice" in answer_to("Hi", provider="other")

    source = "{{ today }} {% for d in doctors %}{{ d.name }}{% endfor %}"
    use_template(settings, desk_agent, source)
    desk_agent.provider = lambda: "default"
    form = text_of(desk.get(NEW))
    assert "filled in for each conversation: {{ doctors }} {{ today }}" in form
    assert "or a placeholder. {% for d in doctors %} {{ d.name }} {% endfor %}" in form
    assert "so a version cannot change it" in form

    typed = {"text": "{{ today }} {{ doctor }} {{ today.year }}", "provider": "cheap"}
    warned = submit(desk, desk.get(NEW), **typed)
    assert "has no placeholder {{ doctor }}. Unless" in text_of(warned)
    assert "reads this as it is: {{ today.year }}" in text_of(warned)
    assert not PromptVersion.objects.exists()
    submit(desk, warned, **typed)
    assert PromptVersion.objects.values_list("text", "provider").get() == (typed["text"], "")


def test_staff_are_shown_what_changed_under_a_live_version(desk, desk_agent, configure):
    version = published("Be nice.", provider="cheap")
    published("", tenant="north")
    pages = [f"{ADMIN}/dashboard/", f"{VERSIONS}/", HISTORY, url(version)]

    def times_said(text):
        return {text_of(desk.get(page)).count(text) for page in pages}

    assert times_said("code's prompt has changed") == times_said("has left") == {0}
    desk_agent.prompt = "Be kind.\nAnswer in English."
    configure(PROVIDERS={"default": TWO_PROVIDERS["default"]})
    assert times_said("code's prompt has changed") == times_said("“cheap” has left") == {1}
    shown = desk.get(url(version))
    assert "Answer <mark>in English</mark>." in shown.text

    form = desk.get(NEW)  # A copy lacks the change too.
    for page in (form, submit(desk, form, text="Be nicer.")):
        assert "Answer <mark>in English</mark>." in page.text

    desk_agent.prompt = "Changed again."
    shown = submit(desk, shown)
    assert "prompt changed after you opened" in text_of(shown)
    submit(desk, shown)
    assert times_said("code's prompt has changed") == {0}

    desk_agent.editable_prompt = False
    assert all("versions are not used" in text_of(desk.get(page)) for page in pages[1:])
    assert desk.get(NEW).status_code == 404


def test_drafting_publishing_and_rolling_back_each_take_their_own_permission():
    live, draft = published("Live"), prompts.create_draft("Desk", "Draft")
    needed = dict.fromkeys([NEW, url(draft, "edit"), url(draft, "delete")], "draft")
    needed |= {url(draft, "publish"): "publish", url(live, "review"): "publish"}
    needed |= {ROLL_BACK: "roll_back", f"{VERSIONS}/results/?agent=Desk": "view_run"}
    for verb in VERBS:
        client = staff(verb)
        allowed = {address for address in needed if client.post(address).status_code != 403}
        assert allowed == {address for address in needed if needed[address] == verb}
    assert live_text() == "Live"


def test_restricted_staff_change_only_their_tenants_versions(configure, desk_agent):
    configure(ACCESS_POLICY=by_tenant)
    for tenant in ("north", "south", ""):
        queued(tenant=tenant)
    site, secret = published("Site's"), prompts.create_draft("Desk", "Secret", note="Secret")
    south = published("Secret", tenant="south", note="Secret")
    desk_agent.prompt = "Changed under them."
    north = staff(*VERBS, tenant="north")

    form = north.get(NEW)
    assert re.findall(r'<option value="(north|south)"|Whole site', form.text) == ["north"]
    for tenant in ("", "south"):
        assert submit(north, form, text="Ours", tenant=tenant).context["form"].errors["tenant"]
    submit(north, form, text="Ours", tenant="north")
    ours = PromptVersion.objects.get(text="Ours")
    submit(north, north.get(url(ours, "publish")))
    assert (live_text("north"), live_text()) == ("Ours", "Site's")

    for page in (f"{VERSIONS}/", HISTORY, url(site), url(ours)):
        assert not re.search("Secret|south", text_of(north.get(page)))
    north_user = User.objects.get(last_name="north")
    assert set(visible_to(north_user, PromptVersion.objects.all())) == {site, ours}
    hidden = [url(secret), url(secret, "publish"), url(south), f"{url(ours)}?with={south.pk}"]
    hidden += [f"{NEW}&source={south.pk}", f"{ROLL_BACK}&tenant=north&to={south.pk}"]
    assert {north.get(page).status_code for page in hidden} == {404}
    for client in (north, staff(*VERBS)):  # The second is of the runs that have no tenant.
        assert {client.post(p).status_code for p in (ROLL_BACK, url(site, "review"))} == {403}


def test_a_bad_address_is_not_found(desk):
    version = published("Live")
    for bad in ("x", "9" * 30, "%00", "-1"):
        pages = [f"{VERSIONS}/{bad}/change/", f"{url(version)}?with={bad}", f"{NEW}&source={bad}"]
        pages += [f"{ROLL_BACK}&to={bad}", f"{VERSIONS}/versions/?agent={bad}"]
        assert {desk.get(page).status_code for page in pages} == {404}
        assert desk.get(f"{HISTORY}&page={bad}&tenant={bad}").status_code == 200


def test_restricted_staff_choose_only_a_provider_that_a_version_of_theirs_names(configure):
    configure(ACCESS_POLICY=by_tenant)
    queued(tenant="north")
    published("Theirs", tenant="south", provider="cheap")
    north, typed = staff("draft", tenant="north"), {"tenant": "north", "provider": "cheap"}
    form = north.get(NEW)
    assert "cheap" not in form.text
    assert "Select a valid choice" in text_of(submit(north, form, **typed))
    gone = north.post(f"{VERSIONS}/0/edit/?agent=Desk&tenant=north", typed)
    assert "Select a valid choice" in refused(gone)

    prompts.create_draft("Desk", "From a superuser", **typed)
    submit(north, form, **typed)
    assert PromptVersion.objects.filter(**typed).count() == 2


def test_saving_a_draft_drops_a_provider_that_a_factory_has_overruled(desk, desk_agent):
    draft = prompts.create_draft("Desk", "Mine", provider="cheap")
    desk_agent.provider = lambda: "default"
    submit(desk, desk.get(url(draft, "edit")), text="Mine")
    assert submit(desk, desk.get(url(draft, "publish"))).status_code == 200
    assert live_text() == "Mine"


def test_a_change_in_an_included_or_extended_template_is_shown(desk, desk_agent, settings):
    parts = {"a/base.txt": "{% include './rules.txt' %}", "a/rules.txt": "Be kind."}
    source = '{% extends "a/base.txt" %}{% include "desk.txt" %}{% include "gone.txt" %}'
    sources = use_template(settings, desk_agent, source, parts)
    version = published("Mine")
    assert "code's prompt has changed" not in text_of(desk.get(url(version)))
    sources["a/rules.txt"] = "Be firm."
    shown = desk.get(url(version))
    assert "Be <mark>firm</mark>." in shown.text
    assert "code's prompt has changed" not in text_of(submit(desk, shown))


def test_a_tenants_staff_start_from_their_own_version(desk, configure):
    configure(ACCESS_POLICY=by_tenant)
    queued(tenant="north")
    published("Site's"), published("Ours", tenant="north")
    assert "Ours</textarea>" in staff("draft", tenant="north").get(NEW).text
    assert f"{NEW}&amp;tenant=north" in desk.get(f"{VERSIONS}/").text


def test_a_new_draft_warns_if_what_it_started_from_was_replaced_meanwhile(desk):
    form = desk.get(NEW)
    published("A colleague's")
    form = submit(desk, form, text="Mine")
    assert "changed after you opened this page" in text_of(form) and "Mine</textarea>" in form.text
    assert PromptVersion.objects.count() == 1
    submit(desk, form, text="Mine")
    assert PromptVersion.objects.filter(text="Mine").count() == 1
