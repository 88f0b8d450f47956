"""One contact's or tenant's memory never reaches another's."""

import pytest

from tests.memory.helpers import found, pad, system_of
from thena_django import Agent, ambient, forget, register, remember, run, start
from thena_django.memory import (
    MemoryScope,
    add_entry,
    delete_entry,
    edit_entry,
    forget_fact,
    recall_facts,
    remember_fact,
    search,
    search_tool,
)
from thena_django.models import MemoryEntry
from thena_django.testing import call, run_queued, scripted

CONTACTS = [(tenant, session) for tenant in ("", "north", "North") for session in ("faq", "FAQ")]
SCOPES = [MemoryScope(tenant=tenant, session_id=name) for tenant, name in CONTACTS] + [
    MemoryScope(tenant=tenant, dataset=name) for tenant, name in CONTACTS
]


@pytest.fixture(autouse=True)
def desk():
    @register("desk")
    class Desk(Agent):
        tools = [remember_fact, recall_facts, forget_fact, search_tool("faq")]


@pytest.mark.parametrize("mode", ["keyword", "vector", "combined"])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_search_finds_only_its_own_scope(backend, embedder, mode, is_large):
    own = {scope: add_entry(scope, f"car number {n}", "car") for n, scope in enumerate(SCOPES)}
    for entry in own.values() if is_large else ():
        pad(tenant=entry.tenant, dataset=entry.dataset, conversation=entry.conversation)
    for scope in SCOPES * 2:
        assert [hit.id for hit in search(scope, "car", 50, mode=mode)] == [own[scope].pk]


def test_an_id_from_another_scope_reaches_nothing(db):
    entries = [add_entry(scope, "secret") for scope in SCOPES]
    for scope, own in zip(SCOPES, entries, strict=True):
        for other in set(entries) - {own}:
            assert not delete_entry(scope, other.pk)
            with pytest.raises(MemoryEntry.DoesNotExist):
                edit_entry(scope, other.pk, text="changed")
    assert MemoryEntry.objects.filter(text="secret").count() == len(SCOPES)


def test_a_stranger_finds_and_forgets_nothing(db):
    add_entry(MemoryScope(dataset="faq"), "secret")
    with scripted("Hi"):
        run("desk", "Oi", state=["secret"])
    with ambient(session_id="stranger"):
        assert (found("secret"), forget(everything=True)) == ([], 0)
    assert MemoryEntry.objects.count() == 2


def test_runs_claimed_together_each_get_their_own(db):
    for number, (tenant, session_id) in enumerate(CONTACTS):
        with ambient(tenant=tenant, session_id=session_id):
            remember(f"secret{number}")
        start("desk", str(number), tenant=tenant, session_id=session_id)
    start("desk", "nobody")
    with scripted(default="Hi") as model:
        run_queued()
    seen = {
        request.messages[-1].content: [n for n in range(9) if f"secret{n}" in system_of(request)]
        for request in model.requests
    }
    assert seen == {str(n): [n] for n in range(len(CONTACTS))} | {"nobody": []}


def test_tools_of_concurrent_runs_on_a_worker_stay_apart(worker):
    def answer(request):
        first, last = next(m for m in request.messages if m.role == "user"), request.messages[-1]
        if last.role == "user":
            return call(remember_fact, fact=f"code {first.content}", key="code")
        return call(recall_facts, query="code") if last.content == "Remembered." else last.content

    with scripted(default=answer):
        handles = [
            start("desk", str(n), tenant=tenant, session_id=session_id)
            for n, (tenant, session_id) in enumerate(CONTACTS)
        ]
        for n, handle in enumerate(handles):
            assert handle.result(30).reply == f'[{{"fact": "code {n}", "key": "code"}}]'


def test_the_search_tool_reads_the_runs_own_tenant(db):
    add_entry(MemoryScope(tenant="north", dataset="faq"), "Price: 100", source="north.csv")
    add_entry(MemoryScope(tenant="south", dataset="faq"), "Price: 200", source="south.csv")
    with scripted(call("search_faq", query="price"), "Done") as model:
        run("desk", "Oi", tenant="south")
    result = model.requests[1].messages[-1].content
    assert result == '[{"text": "Price: 200", "source": "south.csv"}]'


def test_the_model_cannot_name_a_scope(db):
    asked = [
        call(remember_fact, fact="x", dataset="faq"),
        call(remember_fact, fact="x", session_id="bia"),
        call("search_faq", query="x", tenant="north"),
    ]
    with scripted(asked, "Done") as model:
        run("desk", "Oi", session_id="ana")
    assert all("Invalid arguments" in each.content for each in model.requests[1].messages[-3:])
    assert not MemoryEntry.objects.exists()
