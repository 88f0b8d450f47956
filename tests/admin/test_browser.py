"""Chromium against Daphne, and against a WSGI server that has no sockets, under a strict CSP."""

import threading
from contextlib import contextmanager

import pytest
from django.conf import settings as current_settings
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.servers.basehttp import ThreadedWSGIServer
from django.test.testcases import LiveServerThread

from tests.support.browser import expect, sign_in
from tests.support.model_server import Reply, call, calls
from tests.support.processes import daphne
from tests.support.waiting import reaches
from thena_django import start
from thena_django.models import Run

from .helpers import ADMIN, executed, make_user, queued, run_url, waiting

STRICT = {
    "ROOT_URLCONF": "tests.admin.strict_site",
    "MIDDLEWARE": [*current_settings.MIDDLEWARE, "tests.admin.strict_site.content_security_policy"],
}
HOSTILE = '<script>throw 1</script><img src=x onerror="throw 2"><a href="javascript:throw 3">x</a>'
ARE_IN_THEIR_CARDS = """parts => parts.map(part => {
    const [own, card] = [part, part.closest(".thena-card")].map(e => e.getBoundingClientRect());
    return own.left >= card.left && own.right <= card.right;
})"""


def asgi_server(port=None):
    """It executes no run, so all that it shows comes from another process."""
    return daphne(port=port, THENA={"EMBEDDED_WORKER": False, "POLL_SECONDS": 0.1}, **STRICT)


@contextmanager
def wsgi_server(port=0):
    server = LiveServerThread("127.0.0.1", StaticFilesHandler, port=port)
    server.server_class = lambda address, handler, **options: ThreadedWSGIServer(address, handler)
    server.daemon = True
    server.start()
    assert server.is_ready.wait(20) and not server.error
    server.url = f"http://127.0.0.1:{server.port}"
    try:
        yield server
    finally:
        server.terminate()


@pytest.fixture(scope="module")
def shared_daphne(django_db_setup):
    with asgi_server() as server:
        yield server


@pytest.fixture
def site(request, settings, transactional_db):
    """The address of a server, and what its pages call their connection."""
    if getattr(request, "param", "sockets") == "sockets":
        yield request.getfixturevalue("shared_daphne").url, "Live"
    else:
        settings.ROOT_URLCONF, settings.MIDDLEWARE = STRICT.values()
        with wsgi_server() as server:
            yield server.url, "Live (polling)"


@pytest.fixture
def visit(site, page):
    """Opens a page as a superuser, and checks at the end that it was never loaded again."""
    url, connection = site

    def open_page(path):
        page.goto(url + path)
        expect(page.locator("#thena-live")).to_have_text(connection)
        page.evaluate("window.isFirstLoad = true")

    open_page.session = sign_in(page, url, make_user("boss", is_superuser=True))
    yield open_page
    assert page.evaluate("window.isFirstLoad")
    page.close()


both_ways = pytest.mark.parametrize("site", ["sockets", "polling"], indirect=True)


def held(*chunks):
    """An answer that pauses after its first chunk."""
    return Reply(list(chunks), hold=threading.Event())


@both_ways
def test_watch_a_run_stream_and_stop_it(worker, model_server, visit, page):
    model_server.script(reply := held("Good ", "morning."))
    handle = start("admin_desk", "Hello", contact_name="Ana")
    visit(run_url(handle))
    expect(page.locator("[data-draft]")).to_have_text("Good")

    page.get_by_label("Reason for stopping").fill("Closing time")
    page.get_by_label("Reason for stopping").press("Enter")  # Which must press no button.
    page.locator("summary", has_text="System prompt").click()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#thena-status")).to_have_text("Stopping")
    expect(page.locator("#thena-toasts p")).to_have_text(
        [f"Ana ({Run.objects.get()}): It will stop after this turn."]
    )
    reply.hold.set()
    expect(page.locator("#thena-status")).to_have_text("Stopped")
    expect(page.locator(".thena-bubble")).to_have_text(["Hello", "Good morning."])
    expect(page.locator("#thena-ending")).to_contain_text("Closing time")
    expect(page.locator("pre", has_text="front desk")).to_be_visible()


def test_text_arrives_on_the_socket_itself(visit, page):
    run = queued()
    Run.objects.update(status="running")
    run.steps.create(number=1, kind="model", status="running", started_at=run.created_at)
    visit(run_url(run))
    page.route("**/change/", lambda route: route.fulfill(body=""))
    for text in ("Good ", f"Good {HOSTILE}", "Taken back"):
        run.steps.update(draft=text)
        expect(page.locator("[data-draft]")).to_have_text(text)


@both_ways
def test_a_new_run_appears_and_is_aborted_from_its_row(worker, model_server, visit, page):
    visit(f"{ADMIN}/run/")
    model_server.script(reply := held("Our ", "prices"))
    start("admin_desk", "Hello", contact_name="Ana")
    row = page.get_by_role("row").filter(has_text="Ana")
    expect(row).to_contain_text("Asking test-model")
    assert reply.arrived.wait(20)  # An abort before that would leave no connection to close.
    row.get_by_role("button", name="Abort").click()
    assert reply.client_closed.wait(20)
    expect(row.locator(".thena-badge")).to_have_text("Aborted")
    expect(row.get_by_role("button")).to_have_count(0)


@both_ways
def test_approve_a_tool_by_keyboard(worker, model_server, visit, page):
    model_server.script(calls(call("refund", amount=30)), "Your money is on its way.")
    handle = start("admin_desk", "I want a refund")
    visit(run_url(handle))
    page.get_by_role("button", name="Approve").press("Enter")
    expect(page.get_by_role("log")).to_contain_text("Your money is on its way.")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert model_server.requests[1].messages[-1]["content"] == "Refunded 30."


@pytest.mark.parametrize(
    ("serve", "live"), [(asgi_server, "Live"), (wsgi_server, "Live (polling)")]
)
def test_a_page_catches_up_after_the_server_restarts(
    worker, model_server, browser, page, serve, live
):
    browser.tolerate("ERR_CONNECTION_(REFUSED|RESET)|ERR_EMPTY_RESPONSE|WebSocket connection")
    model_server.script(reply := held("Good ", "morning."))
    handle = start("admin_desk", "Hello")
    with serve() as server:
        sign_in(page, server.url, make_user("boss", is_superuser=True))
        # Django's test server would go on answering on a connection that is kept alive.
        page.route(
            "**/change/",
            lambda route: route.continue_() if server else route.abort("connectionrefused"),
        )
        page.goto(server.url + run_url(handle))
        expect(page.locator("#thena-live")).to_have_text(live)
        expect(page.locator("[data-draft]")).to_have_text("Good")
    port, server = server.port, None
    expect(page.locator("#thena-live")).to_have_text("Reconnecting…")
    reply.hold.set()
    reaches(handle, "completed")
    with serve(port) as server:
        expect(page.locator(".thena-bubble")).to_have_text(["Hello", "Good morning."])
        expect(page.locator("#thena-live")).to_have_text(live)
        page.close()


def test_a_page_polls_when_a_proxy_cuts_its_sockets(site, page):
    sign_in(page, site[0], make_user("boss", is_superuser=True))
    page.add_init_script(
        "window.WebSocket = class extends WebSocket {"
        "  constructor(url) { super(url); this.addEventListener('open', () => this.close()); }"
        "};"
    )
    page.goto(f"{site[0]}{ADMIN}/run/")
    expect(page.locator("#thena-live")).to_have_text("Live (polling)")
    queued(contact_name="Ana")
    expect(page.locator("#thena-rows")).to_contain_text("Ana")


def test_updates_end_when_the_viewer_signs_out(visit, page):
    visit(f"{ADMIN}/dashboard/")
    queued()
    expect(page.get_by_role("alert")).to_contain_text("1 run is queued and no worker is alive.")
    visit.session.logout()
    expect(page.locator("#thena-live")).to_contain_text("No longer updating")


def test_rows_hold_still_while_some_are_selected(site, page):
    sign_in(page, site[0], make_user("boss", is_superuser=True))
    queued(contact_name="Ana")
    page.goto(f"{site[0]}/clinic/office/thena_django/run/")
    queued(contact_name="Bia")
    page.get_by_label("Select Bia").check()  # A row that the page did not begin with.
    queued(contact_name="Caio")
    expect(page.locator(".thena-pager")).to_contain_text("3 runs")
    expect(page.locator("tbody th.field-contact")).to_have_text(["Bia", "Ana"])

    page.locator("#action-toggle").check()
    page.get_by_role("combobox").select_option("abort_selected")
    page.locator("button[name=index]").click()
    page.get_by_label("Reason").fill("Closing time")
    page.get_by_role("button", name="Abort").click()
    expect(page.get_by_role("heading", name="Abort: 2 of 2 done")).to_be_visible()
    assert Run.objects.get(status="queued").contact_name == "Caio"
    assert Run.objects.filter(abort_reason="Closing time").count() == 2


def test_a_row_does_not_slide_away_under_the_pointer(visit, page):
    queued(contact_name="Ana")
    visit(f"{ADMIN}/run/")
    page.get_by_role("button", name="Abort").hover()
    queued(contact_name="Bia")
    expect(page.locator(".thena-pager")).to_contain_text("2 runs")
    expect(page.locator("tbody th.field-contact")).to_have_text(["Ana"])
    page.mouse.move(0, 0)
    expect(page.locator("tbody th.field-contact")).to_have_text(["Bia", "Ana"])


def test_chat_in_the_playground(worker, model_server, site, page):
    model_server.script("Hello, Ana.", "Friday is free.")
    sign_in(page, site[0], make_user("actor", "act_as"))
    page.goto(f"{site[0]}{ADMIN}/playground/?workflow=admin_desk")
    page.get_by_label("Message").fill("Hi")
    page.get_by_role("button", name="Start the chat").click()
    expect(page.get_by_text("Completed").first).to_be_visible()
    page.get_by_placeholder("Write as the contact").fill("Friday?")
    page.keyboard.press("Enter")
    said = ["Hi", "Hello, Ana.", "Friday?", "Friday is free."]
    expect(page.locator(".thena-bubble")).to_have_text(said)
    expect(page.get_by_placeholder("Write as the contact")).to_have_value("")


def test_hostile_text_stays_text_and_fits_a_phone(worker, model_server, site, browser):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    sign_in(page, site[0], make_user("boss", is_superuser=True))
    word = HOSTILE + "W" * (100_000 - len(HOSTILE))
    reply = held(HOSTILE, "!")
    reply.tool_calls = [call("refund", amount=1, note=word), call(word[:200], **{HOSTILE: word})]
    model_server.script(reply)
    contact = dict.fromkeys(["contact_name", "session_id", "phone_number", "tenant"], word[:255])
    handle = start("admin_desk", word, state=[word], data={HOSTILE: word}, **contact)

    def check():
        page.evaluate("document.querySelectorAll('#content details').forEach(d => d.open = true)")
        assert "<script>throw 1</script>" in page.locator("#content").text_content()
        assert (
            page.locator("#content :is(script:not([src]), img[src=x], [href^=javascript])").count()
            == 0
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url

    page.goto(site[0] + run_url(handle))
    expect(page.locator("[data-draft]")).to_have_text(HOSTILE)
    reply.hold.set()
    expect(page.locator("#thena-status")).to_have_text("Waiting")
    check()
    run = Run.objects.get()
    rows = [
        f"conversation/{run.conversation_id}/change",
        f"message/{run.messages.first().pk}/change",
    ]
    lists = ["run", "dashboard", "approval", "conversation", "message", "memoryentry"]
    for path in [*rows, *lists, f"run/{run.pk}/delete"]:
        page.goto(f"{site[0]}{ADMIN}/{path}/")
        check()


@pytest.mark.parametrize("language", ["en", "pt-br"])
def test_buttons_and_axis_labels_fit_a_laptop(transactional_db, settings, page, language):
    settings.LANGUAGE_CODE = language
    executed("Done.")
    waiting(contact_name="Maria Aparecida dos Santos Oliveira")
    Run.objects.update(cost_usd="0.0007", tokens=12_345, workflow="a_workflow_with_a_long_name")
    page.set_viewport_size({"width": 1280, "height": 800})
    with wsgi_server() as server:
        sign_in(page, server.url, make_user("boss", is_superuser=True))
        for path, parts in {
            "run": "tbody button",
            "approval": "tbody button",
            "dashboard": ".thena-plot text",
        }.items():
            page.goto(f"{server.url}{ADMIN}/{path}/")
            assert set(page.locator(parts).evaluate_all(ARE_IN_THEIR_CARDS)) == {True}, path
        page.close()
