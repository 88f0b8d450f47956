import asyncio
import threading
from contextlib import contextmanager
from contextvars import ContextVar

import pytest
from django.contrib.auth import get_user_model
from django.db import connection
from django.utils import translation
from django.utils.translation import gettext_lazy

from tests.engine.helpers import PATIENCE, go, go_approving, named, results, workflow
from tests.support.transactions import in_and_out_of_a_transaction
from thena_django import (
    Agent,
    MissingAmbientValue,
    Thread,
    acurrent_user,
    ambient,
    arun,
    as_tool,
    context,
    current_name,
    current_phone,
    current_session,
    current_tenant,
    current_user,
    loop,
    parallel,
    tool,
    until_answered,
)
from thena_django.testing import ScriptedProvider, call

READERS = (current_session, current_phone, current_name, current_tenant)
ANA = {
    "session_id": "session-ana",
    "phone_number": "+5511900000001",
    "contact_name": "Ana Lima",
    "tenant": "north-clinic",
}


def values():
    return [read() for read in READERS]


def in_a_thread(function):
    found = []
    thread = Thread(target=lambda: found.append(function()))
    thread.start()
    thread.join(PATIENCE)
    return found[0]


def everywhere(note):
    """A workflow that calls `note(place)` in each kind of place, and its model."""

    @tool
    def in_sync() -> None:
        note("sync tool")
        in_a_thread(lambda: note("thread"))

    @tool(needs_approval=True)
    async def in_async() -> None:
        note("async tool, resumed")
        context().on_dispose(lambda: note("clean-up"))

    child = as_tool(workflow(lambda ctx: note("sub-workflow")), name="child")
    model = ScriptedProvider([call(in_sync), call(in_async), call(child, message="Go.")], "Done.")

    class Desk(Agent):
        tools = [in_sync, in_async, child]
        provider = staticmethod(lambda: note("factory") or model)

        def before_prompt(self, ctx, prompt):
            note("hook")

    return workflow(parallel(Desk, lambda ctx: note("branch"))), model


PLACES = {"sync tool", "thread", "async tool, resumed", "clean-up", "sub-workflow"}
PLACES |= {"factory", "hook", "branch"}


@in_and_out_of_a_transaction
def test_the_values_hold_everywhere_and_reach_no_request(is_atomic):
    assert connection.in_atomic_block is is_atomic
    user, seen = get_user_model().objects.create_user("ana"), []
    flow, model = everywhere(lambda place: seen.append((place, values(), current_user())))
    go_approving(flow, user=user, **ANA)
    assert {place for place, *_ in seen} == PLACES
    assert all(found == [list(ANA.values()), user] for _, *found in seen)
    assert not any(value in str(model.requests) for value in ANA.values())


def test_the_run_scope_is_entered_around_user_code_in_its_own_thread(transactional_db, configure):
    local, seen, open_scopes = threading.local(), [], []

    @contextmanager
    def tenant_schema():
        local.schema = current_tenant()
        open_scopes.append(1)
        try:
            yield
        finally:
            local.schema = None
            open_scopes.pop()

    configure(RUN_SCOPE=tenant_schema)
    flow, _ = everywhere(lambda place: seen.append((place, getattr(local, "schema", None))))
    go_approving(flow, **ANA)
    assert set(seen) == {(place, "north-clinic") for place in PLACES}
    assert open_scopes == []


def test_a_run_scope_may_query_and_choose_the_language_of_a_lazy_prompt(model, configure):
    def in_portuguese():
        assert not get_user_model().objects.exists()
        return translation.override("pt-br")

    class Desk(Agent):
        prompt = gettext_lazy("Yes")

    configure(RUN_SCOPE=in_portuguese)
    model.script("Oi.")
    go(workflow(loop(Desk, until=until_answered)))
    assert model.requests[0].messages[0].content == "Sim"


@pytest.mark.parametrize("read", [*READERS, current_user])
def test_an_empty_value_raises_only_when_required(read):
    assert read() == (None if read is current_user else "")
    with pytest.raises(MissingAmbientValue, match=r"Pass \w+= to run\(\) or start\(\)"):
        read(required=True)


async def test_ambient_sets_the_values_for_a_unit_test():
    with ambient(**ANA, user="someone"):
        assert values() == in_a_thread(values) == list(ANA.values())
        assert await acurrent_user() == "someone"
    assert values() == [""] * 4


@in_and_out_of_a_transaction
def test_nothing_leaks_into_a_run_or_back_to_the_caller(is_atomic):
    assert connection.in_atomic_block is is_atomic
    own = ContextVar("own", default="unset")

    def meddle(ctx):
        own.set("set by the run")
        return values()

    with ambient(**ANA):
        assert go(workflow(meddle), contact_name="Bia").output == ["", "", "Bia", ""]
        assert (values(), own.get()) == (list(ANA.values()), "unset")


def test_a_thread_carries_the_context_into_a_subclasss_run_too(db):
    class Worker(Thread):
        def run(self):
            self.found = [context().run_id, current_phone()]

    def fork(ctx):
        (worker := Worker()).start()
        worker.join(PATIENCE)
        return worker.found

    result = go(workflow(fork), **ANA)
    assert result.output == [result.run_id, ANA["phone_number"]]


def test_a_thread_that_outlives_its_run_still_has_its_clean_up_run(db):
    has_ended, disposed = threading.Event(), threading.Event()

    def late():
        has_ended.wait(PATIENCE)
        context().on_dispose(disposed.set)

    go(workflow(lambda ctx: Thread(target=late).start()))
    has_ended.set()
    assert disposed.wait(PATIENCE)


async def test_200_concurrent_conversations_each_see_only_their_own(transactional_db, model):
    count = 200
    all_in_flight = asyncio.Barrier(count)

    @tool
    def in_sync() -> str:
        return " ".join([*values(), *in_a_thread(values)])

    @tool
    async def in_async() -> str:
        await all_in_flight.wait()
        return " ".join(values())

    class Desk(Agent):
        tools = [in_sync, in_async]

    def answer(request):
        return " ".join(results(request)) or [call(in_sync), call(in_async)]

    model.script(*[answer] * 2 * count)
    people = [{name: f"{name}-{number}" for name in ANA} for number in range(count)]
    name = named(Desk)
    ended = await asyncio.gather(*(arun(name, "Oi", **person) for person in people))
    assert [each.reply.split() for each in ended] == [[*each.values()] * 3 for each in people]
