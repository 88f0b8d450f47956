"""The how-to pages' examples and numbers, as they are written."""

import json
import re
from types import SimpleNamespace

import pytest

from tests.engine.test_docs import DOCS, code_in
from thena_django import memory, run, start
from thena_django.conf import get_settings
from thena_django.engine.definition.registry import registry
from thena_django.messaging.testing import process_messages
from thena_django.runtime import pools
from thena_django.runtime.threads import ThreadPool
from thena_django.testing import call, run_queued, scripted


@pytest.fixture
def example(db):
    registry.clear()

    def load(page, blocks=slice(None), **given):
        names = {"__name__": __name__, **given}
        exec("\n".join(code_in(page)[blocks]), names)
        return SimpleNamespace(**names)

    return load


def test_every_name_that_a_page_imports_exists():
    text = "\n".join(page.read_text() for page in DOCS.glob("**/*.md"))
    imports = re.findall(r"(?m)^from thena_django\S* import (?:\([^)]*\)|.*)", text)
    assert imports
    exec("\n".join(imports), {})


def test_a_transport_of_ones_own_receives_and_sends(example, configure, client):
    sent = []

    async def post(to, text):
        sent.append((to, text))
        return "out-1"

    example("whatsapp", slice(1))
    page = example("custom-transport", pager=SimpleNamespace(post=post))
    inbox = {"BACKEND": page.Pager, "OPTIONS": {"secret": "s3"}, "WORKFLOW": "clinic"}
    configure(INBOXES={"clinic": inbox})
    body = json.dumps([{"id": "in-1", "from": "+5511900000001", "text": "Hi"}])
    for secret, status in (("no", 403), ("s3", 200)):
        answer = client.post(
            "/thena/webhooks/clinic/", body, "application/json", headers={"X-Secret": secret}
        )
        assert answer.status_code == status
    with scripted("Hello."):
        process_messages(deliver=True)
    assert sent == [("+5511900000001", "Hello.")]
    example("testing", slice(2, 3)).test_greeting(None)


def test_a_conversations_state_outlasts_its_runs(example):
    page = example("conversation-state")
    carts = []
    page.Shop.before_prompt = lambda self, ctx, prompt: carts.append(
        [*ctx.conversation_state.items]
    )
    with scripted(call("add_to_cart", item="tea"), "Added.", "You have tea."):
        run("shop", "Tea", session_id="s1")
        run("shop", "What do I have?", session_id="s1")
    assert carts[-1] == ["tea"]


def test_an_event_that_comes_early_spares_the_nudge(example):
    example("waits", slice(1))
    handle = start("onboarding", "Hi", session_id="s1")
    with scripted("Welcome."):
        run_queued()
        run_queued(include_scheduled=True)
    assert handle.result().output == {"file": 17}


def test_memory_and_documents(example):
    assert not example("memory").prices.entries().exists()
    assert not example("documents").shop.documents().exists()
    assert not memory.MemoryScope(session_id="s1").entries().filter(key="preferred_time").exists()


def test_sizing_counts_the_connections_of_every_pool():
    counted = {each for each in vars(pools).values() if isinstance(each, ThreadPool)}
    # A storage's threads open none, and Django has one thread for async code's ORM calls.
    most = sum(each.size() for each in counted - {pools.storage_pool}) + 1
    fixed = most - 3 * get_settings().TOOL_THREADS
    assert f"TOOL_THREADS + {fixed}`, {most} by default" in (DOCS / "how-to/sizing.md").read_text()
