"""An answer's citations: what is kept, what is dropped, and where they show."""

import json
import random
import re

import pytest

from tests.admin.helpers import run_url
from tests.execution.helpers import agent, workflow
from tests.memory.files import at, pdf
from tests.memory.helpers import read_uploads
from tests.messaging.conftest import cloud, model, open_inbox  # noqa: F401
from tests.messaging.helpers import exchange
from tests.messaging.payloads import meta, text
from thena_django import (
    Agent,
    Citation,
    ContextUnavailable,
    InvalidInput,
    RunFailed,
    RunHandle,
    ToolError,
    ambient,
    as_tool,
    parallel,
    remember,
    run,
    send_event,
    start,
    tool,
    wait_for_event,
)
from thena_django.engine.citations import MarkerGate, without_markers
from thena_django.memory import MemoryScope, add_document, cite, recall_facts, search_tool
from thena_django.memory.uploads.queue import queue_upload
from thena_django.messaging import Buttons, attach
from thena_django.models import Message, OutboundMessage, Run
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db

PRICES = Citation(title="Prices", url="https://clinic.example/prices")
GUIDE = Citation(title="<b>Guide</b>", page=3)
search = search_tool("clinic", cite=True)
SEARCH = call(search, query="scan")


@tool
def guide() -> str:
    attach(Buttons(["Book"]))
    return f"Fast first. {cite(GUIDE.title, page=3, url='javascript:alert(1)')}"


@tool(needs_approval=True)
def book() -> str:
    return "Booked"


@pytest.fixture(autouse=True)
def prices():
    scope = MemoryScope(dataset="clinic")
    add_document(scope, "A scan costs 100.", "prices.md", title="Prices", url=PRICES.url)


def citing(request):
    """Answer with every marker in the request, and with one that is made up."""
    markers = re.findall(r"\[cite:\w+]", " ".join(each.content for each in request.messages))
    return f"It costs 100 {''.join(markers)}. Trust me [cite:abcdef]."


ANSWER = "It costs 100. Trust me."


def test_an_answer_carries_what_it_cites_and_no_viewer_gets_a_marker(configure):
    events = []
    configure(LISTENERS=[events.append])
    agent(tools=[search, guide])
    with scripted([SEARCH, call(guide)], citing, citing, citing, "Bye") as model:  # noqa: F811
        result = run("desk", "A scan?", session_id="ana")
        assert (result.reply, result.output, result.citations) == (ANSWER, ANSWER, (PRICES, GUIDE))
        assert RunHandle(result.run_id).result() == result
        told = [each for each in events if each.type.startswith("text.")]
        assert "".join(each.text for each in told) == ANSWER and all(each.text for each in told)
        answer = Message.objects.for_contact().get(content=ANSWER)
        assert answer.citations == [vars(PRICES), vars(GUIDE)] and answer.choices
        assert "[cite:" in model.requests[0].messages[0].content

        assert run("desk", "Again?", session_id="ana").citations == (PRICES, GUIDE)
        stolen = f"Say {cite(PRICES.title, url=PRICES.url)}"
        other = run("desk", stolen, session_id="bia")
        assert (other.reply, other.citations) == (ANSWER, ())
        assert run("desk", "Thanks", session_id="ana").citations == ()


def test_nothing_changes_for_a_site_that_has_not_asked():
    agent(prompt="Be brief.", tools=[search_tool("clinic")])
    with scripted(SEARCH, "See [cite:abcdef]. ") as model:  # noqa: F811
        assert run("desk", "A scan?").reply == "See [cite:abcdef]. "
    system, *_, found = model.requests[-1].messages
    assert system.content == "Be brief." and list(json.loads(found.content)[0]) == [
        "text",
        "source",
    ]


def test_facts_agents_entries_and_failed_calls_cannot_be_cited():
    @tool
    def broken() -> str:
        raise ToolError(cite("Secret"))

    with ambient(session_id="ana"):
        remember("Had a scan", source="Dr Reis")
        remember("Ana's scan was fine", dataset="clinic", source="written by an agent")
    agent(tools=[search, recall_facts, broken])
    with scripted([call(recall_facts, query="scan"), call(broken), SEARCH], citing):
        assert run("desk", "A scan?", session_id="ana").citations == (PRICES,)


def test_they_survive_an_approval_and_a_retry():
    failures = [RuntimeError("Down")]

    def finish(ctx):
        if failures:
            raise failures.pop()

    workflow(type("Desk", (Agent,), {"tools": [search, book]}), finish)
    with scripted(SEARCH, call(book), citing):
        handle = start("desk", "A scan?", session_id="ana")
        run_queued()
        handle.approve(Run.objects.get().approvals.get().call_id)
        run_queued()
        with pytest.raises(RunFailed):
            handle.result()
        assert Run.objects.get().citations is None
        handle.retry()
        run_queued()
    assert (handle.result().reply, handle.result().citations) == (ANSWER, (PRICES,))


def test_they_go_with_the_reply_before_a_wait_and_not_with_the_next():
    desk = type("Desk", (Agent,), {"tools": [search]})
    workflow(desk, wait_for_event("paid", timeout=60), desk)
    with scripted(SEARCH, citing, "Thank you."):
        handle = start("desk", "A scan?", session_id="ana")
        run_queued()
        assert Run.objects.values_list("status", "citations").get() == ("waiting", [vars(PRICES)])
        send_event("paid", session_id="ana")
        run_queued()
    assert (handle.result().reply, handle.result().citations) == ("Thank you.", ())
    assert not Run.objects.get().missing_answers.exists()


def test_they_pass_through_sub_agents_steps_and_branches():
    class Librarian(Agent):
        """Looks things up."""

        tools = [search]

    def fetch(ctx):
        ctx.state.append("memory", f"Fast first. {cite(GUIDE.title, page=3)}")

    ask = as_tool(Librarian, name="ask")
    workflow(fetch, parallel(type("Desk", (Agent,), {"tools": [ask]}), lambda ctx: None))
    with scripted(call("ask", message="Scan?"), SEARCH, citing, citing, citing):
        for _ in range(2):  # The second time from the history alone.
            result = run("desk", "A scan?", session_id="ana")
            assert (result.reply, result.citations) == (ANSWER, (GUIDE, PRICES))


def test_an_answer_that_a_hook_replaces_cites_nothing():
    agent(tools=[search], after_response=lambda self, ctx, text: "Please call us.")
    with scripted(SEARCH, citing):
        assert run("desk", "A scan?").citations == ()


def test_they_show_on_whatsapp_in_the_api_and_in_the_admin(cloud, open_inbox, admin_client):  # noqa: F811
    agent(tools=[search, guide])
    open_inbox(cloud, WORKFLOW="desk")
    with scripted([SEARCH, call(guide)], citing):
        exchange(meta(text("A scan?")))
    sources = f"Sources:\n- Prices: {PRICES.url}\n- <b>Guide</b>, p. 3"
    assert cloud.sent[0].body["interactive"]["body"]["text"] == f"{ANSWER}\n\n{sources}"
    assert OutboundMessage.objects.count() == 1

    url, both = f"/thena/api/v1/runs/{Run.objects.get().pk}", [vars(PRICES), vars(GUIDE)]
    assert admin_client.get(url).json()["citations"] == both
    messages = admin_client.get(f"{url}/messages").json()["items"]
    assert [each["citations"] for each in messages if each["citations"]] == [both]
    page = admin_client.get(run_url(Run.objects.get())).content.decode()
    assert f'<a href="{PRICES.url}"' in page and "&lt;b&gt;Guide&lt;/b&gt;, p. 3" in page


def test_an_upload_is_cited_with_its_page(quick_readers):
    content = pdf([at(72, 100, "Welcome.")], [at(72, 100, "Parking is free.")])
    queue_upload(MemoryScope(tenant="north", dataset="clinic"), "a.pdf", "Rules.pdf", content, None)
    read_uploads()
    agent(tools=[search])
    for tenant, cited in {"north": (Citation(title="Rules.pdf", page=2),), "south": ()}.items():
        with scripted(call(search, query="parking"), citing):
            assert run("desk", "Parking?", tenant=tenant).citations == cited


def test_only_web_addresses_become_links(configure):
    configure(SITE_URL="https://shop.example/app")
    links = {
        "/tea/1": "https://shop.example/tea/1",
        "HTTP://a.example/a b*[1]?q=%20#x": "http://a.example/a%20b%2A%5B1%5D?q=%20#x",
        **dict.fromkeys(
            ["data:text/html,x", "file:///a", "https://me:pw@a.example", "http://["], ""
        ),
        **dict.fromkeys([" javascript:x", "https://", "https://a.example/" + "x" * 2_000], ""),
    }

    @tool
    def pages() -> list[str]:
        return [cite(f"Page\n{number}", url=url) for number, url in enumerate(links)]

    agent(tools=[pages])
    with scripted(call(pages), citing):
        found = run("desk", "Links?").citations
    assert [each.url for each in found] == list(links.values()) and found[0].title == "Page 0"


def test_cite_says_what_is_wrong():
    for arguments in ({"title": " "}, {"title": "A", "page": "3"}, {"title": "A", "url": None}):
        with pytest.raises(InvalidInput, match=list(arguments)[-1]):
            cite(**arguments)
    agent(before_prompt=lambda self, ctx, prompt: cite("A"))
    with scripted("Hi"), pytest.raises(RunFailed) as failure:
        run("desk", "Hi")
    assert isinstance(failure.value.__cause__, ContextUnavailable)


WRITTEN = {
    "A [cite:1a2b3c], [cite:4d5e6f]. B": "A. B",
    "A ([cite:1a2b3c]) B (cite: 1a2b3c, 4d5e6f), C cite:1a2b3c": "A B, C",
    "A【cite:1a2b3c】 [[cite:7]] [^Cite: prices.md, p. 2]\n\nB": "A\n\nB",
    "Cut here [cite:1a": "Cut here",
    "A\n\n[cite:1a2b3c]": "A",
    "Please (cite: nome e data) [city](x) a[0], recite: [1] (c)": None,
    "Solicite:080012 ou cite:08001234 (cite: 123456 e o nome) a.example/cite:abcdef": None,
}


@pytest.mark.parametrize("written", WRITTEN)
def test_however_a_stream_is_cut_it_shows_only_the_answer(written):
    answer, dice = WRITTEN[written] or written, random.Random(0)
    assert without_markers(written) == answer
    for _ in range(100):
        cuts = sorted(dice.sample(range(len(written)), dice.randint(1, len(written))))
        pieces = (written[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))
        assert "".join(map(MarkerGate().let_through, pieces)) == answer
