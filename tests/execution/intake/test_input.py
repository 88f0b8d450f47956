"""A request that is refused names the cause and stores nothing; one that is taken is kept."""

import dataclasses
import datetime
import decimal
import uuid

import pytest
from django.contrib.auth.models import AnonymousUser, Group
from django.utils.translation import gettext_lazy

from tests.execution.helpers import agent, echo, row, said, workflow
from thena_django import (
    InvalidInput,
    LimitExceeded,
    RunFailed,
    RunHandle,
    UnknownRun,
    UnknownWorkflow,
    run,
    start,
    tool,
)
from thena_django.models import Conversation, Message, Run
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize("begin", [run, start])
@pytest.mark.parametrize(
    ("name", "message", "options", "error", "cause"),
    [
        ("dsek", "Oi", {}, UnknownWorkflow, "Did you mean 'desk'"),
        ("desk", "", {}, InvalidInput, "is empty"),
        ("desk", " \n\x00", {}, InvalidInput, "is empty"),
        ("desk", None, {}, InvalidInput, "must be a string, not NoneType"),
        ("desk", "x" * 100_001, {}, LimitExceeded, "100,001 characters.*MAX_MESSAGE_LENGTH"),
        ("desk", "Oi", {"data": {"a": [{1, 2}]}}, InvalidInput, r"data\['a'\]\[0\] is of type set"),
        ("desk", "Oi", {"data": {"a": float("nan")}}, InvalidInput, "not a finite number"),
        ("desk", "Oi", {"data": {1: 2}}, InvalidInput, "key that is not a string"),
        ("desk", "Oi", {"data": [1]}, InvalidInput, "data must be a dict"),
        ("desk", "Oi", {"data": nested(65)}, LimitExceeded, "MAX_JSON_DEPTH"),
        ("desk", "Oi", {"data": {"a": "é" * 131_072}}, LimitExceeded, "MAX_DATA_BYTES"),
        ("desk", "Oi", {"state": "Prefers mornings"}, InvalidInput, "list of strings"),
        ("desk", "Oi", {"session_id": 7}, InvalidInput, "session_id must be a string"),
        ("desk", "Oi", {"tenant": "t" * 256}, LimitExceeded, "tenant has 256 characters"),
        ("desk", "Oi", {"user": 7}, InvalidInput, "must be a saved User"),
        ("desk", "Oi", {"budget": {"max_tokens": 1}}, InvalidInput, "must be a Budget"),
        ("desk", "Oi", {"on_busy": "merged"}, InvalidInput, "Did you mean 'merge'"),
        ("desk", "Oi", {"phone": "+55"}, TypeError, "no argument 'phone'.*phone_number"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_request(begin, name, message, options, error, cause):
    agent()
    with pytest.raises(error, match=cause):
        begin(name, message, **{"session_id": "s1"} | options)
    assert not (Run.objects.exists() or Conversation.objects.exists() or Message.objects.exists())


def test_requests_at_the_limits_are_taken():
    agent()
    handle = start("desk", "x" * 100_000, data=nested(64), user=AnonymousUser())
    assert (row(handle).data, row(handle).user) == (nested(64), None)


def test_a_conversation_holds_a_bounded_queue(configure):
    agent()
    configure(MAX_QUEUED_RUNS=2)
    tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
    for run_at in (tomorrow, None):  # Reminders do not crowd out what the contact writes.
        start("desk", "One", session_id="s1", run_at=run_at)
        start("desk", "Two", session_id="s1", run_at=run_at)
        with pytest.raises(LimitExceeded, match=r"2 queued runs.*MAX_QUEUED_RUNS"):
            start("desk", "Three", session_id="s1", run_at=run_at)
    start("desk", "Three", session_id="s2")
    assert Run.objects.count() == 5


def test_text_that_postgresql_refuses_is_cleaned_wherever_it_enters():
    odd, clean = "a\x00b\ud800", "ab\ufffd"

    @tool
    def look(text: str) -> dict:
        return {odd: odd}

    agent(tools=[look])
    with scripted(call(look, text=odd), odd) as model:
        handle = start("desk", odd, session_id=odd, contact_name=odd, data={odd: odd}, state=[odd])
        run_queued()
    assert handle.result().reply == clean
    assert said(model.requests[1])[::2] == [("user", clean), ("tool", f'{{"{clean}": "{clean}"}}')]
    assert (row(handle).contact_name, row(handle).data) == (clean, {clean: clean})
    assert start("desk", "Oi").abort(odd)


@pytest.mark.parametrize("other", ["a\x00b", "AB", "ab ", "a b/ç*" * 40])
def test_sessions_that_look_alike_stay_apart(other):
    agent()
    with scripted(default=echo) as model:
        run("desk", "Mine", session_id="ab")
        run("desk", "Yours", session_id=other)
    assert said(model.requests[1]) == [("user", "Yours")]


@dataclasses.dataclass
class Slot:
    price: decimal.Decimal
    day: datetime.date


@pytest.mark.parametrize(
    ("make", "stored"),
    [
        (lambda: decimal.Decimal("1.50"), "1.50"),
        (lambda: uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (lambda: gettext_lazy("Yes"), "Yes"),
        (lambda: Group(name="Doctors"), "Doctors"),
        (
            lambda: Slot(decimal.Decimal(2), datetime.date(2027, 1, 4)),
            {"price": "2", "day": "2027-01-04"},
        ),
    ],
)
def test_an_output_that_is_not_json_is_stored_as_the_nearest_json(make, stored):
    workflow(lambda ctx: make())
    handle = start("desk", "Oi")
    run_queued()
    assert row(handle).output == stored


@dataclasses.dataclass
class Plan:
    day: datetime.date


def test_a_structured_output_comes_back_from_a_worker_as_its_type():
    agent(output_type=Plan)
    with scripted({"day": "2027-01-04"}):
        handle = start("desk", "Oi")
        run_queued()
    assert RunHandle(handle.run_id).result().output == Plan(datetime.date(2027, 1, 4))
    assert row(handle).output == {"day": "2027-01-04"}


def test_a_run_that_cannot_begin_fails_with_the_cause_and_keeps_its_message(configure):
    agent()
    handle = start("desk", "Oi")
    configure(MIDDLEWARE=["nowhere.Cache"])
    run_queued()
    with pytest.raises(RunFailed, match=r"MIDDLEWARE.*'nowhere\.Cache' cannot be imported"):
        handle.result()
    assert row(handle).messages.get().content == "Oi"


@pytest.mark.parametrize("act", ["result", "abort", "stop", "retry"])
@pytest.mark.parametrize("run_id", ["nonsense", uuid.UUID(int=1)])
def test_an_id_that_is_no_run(act, run_id):
    with pytest.raises(UnknownRun, match=str(run_id)):
        getattr(RunHandle(run_id), act)()


def test_a_run_that_cannot_be_read_fails_alone():
    agent()
    bad, good = start("desk", "One"), start("desk", "Two")
    Run.objects.filter(pk=bad.run_id).update(budget={"nonsense": 1})
    with scripted(default=echo):
        run_queued()
    assert good.result().reply == "Re: Two"
    with pytest.raises(RunFailed, match="could not be read: TypeError"):
        bad.result()
