"""A run waits while its workflow is edited."""

from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import partial

import pytest
from django.db.models import TextChoices

from tests.execution.helpers import agent, row, workflow
from tests.support.workers import WorkerThread
from thena_django import (
    Agent,
    DefinitionError,
    Workflow,
    as_tool,
    loop,
    parallel,
    register,
    route,
    send_event,
    sleep,
    start,
    step,
    wait_for_event,
)
from thena_django.engine.definition.registry import registry
from thena_django.testing import call, run_queued, scripted

from .helpers import Desk, as_the_first_release_stored_it, go_on, paused, refund

pytestmark = pytest.mark.django_db
done = []


@pytest.fixture(autouse=True)
def _forget_what_was_done():
    done.clear()


def do(name, ctx=None):
    done.append(name)


def doing(name):
    return lambda ctx: do(name)


charge, ship, thank = (step(doing(name), name=name) for name in ("charge", "ship", "thank"))


def flow(*steps, **attributes):
    return type("Inner", (Workflow,), {"steps": steps, **attributes})


def pick(key, options, **default):
    return route(lambda ctx: key, options, **default)


def manager(*steps):
    return type("Manager", (Agent,), {"tools": [as_tool(flow(*steps))]})


BIGGER_DESK = type("Desk", (Agent,), {"tools": [refund, as_tool(flow(thank))]})

GOES_ON = {
    "a last step": ([charge, Desk], [charge, Desk, ship], "charge ship"),
    "the same step again": ([charge, Desk], [charge, Desk, charge], "charge charge"),
    "a later step removed": ([Desk, ship, thank], [Desk, thank], "thank"),
    "later steps swapped": ([Desk, ship, thank], [Desk, thank, ship], "thank ship"),
    "an as_tool": ([charge, Desk], [charge, BIGGER_DESK], "charge"),
    "an as_tool of a finished agent": (
        [manager(charge), Desk],
        [manager(charge, thank), Desk],
        "charge",
    ),
    "a branch before the open one": (
        [pick("b", {"b": [Desk, ship]})],
        [pick("b", {"a": thank, "b": [Desk, ship]})],
        "ship",
    ),
    "a branch beside the open default": (
        [pick("c", {}, default=[Desk, ship])],
        [pick("c", {"c": thank}, default=[Desk, ship])],
        "ship",
    ),
    "unused branches of a finished route": (
        [pick("b", {"a": ship, "b": charge}), Desk],
        [pick("b", {"c": ship, "a": [thank, ship], "b": charge}), Desk],
        "charge",
    ),
    "a branch made a list": ([pick(1, {1: Desk})], [pick(1, {1: [Desk, ship]})], "ship"),
    "lists regrouped": ([[charge, [Desk]], ship], [charge, Desk, [ship]], "charge ship"),
    "a parallel branch": ([parallel(charge, Desk)], [parallel(charge, Desk, ship)], "charge ship"),
    "a longer idle branch": (
        [parallel(charge, Desk)],
        [parallel([charge, ship], Desk)],
        "charge ship",
    ),
    "a sub-workflow's last step": ([manager(Desk)], [manager(Desk, ship)], "ship"),
    "on_exhausted": (
        [loop(Desk, max_iterations=1)],
        [loop(Desk, ship, max_iterations=1, on_exhausted=thank)],
        "ship thank",
    ),
    "one lambda mended": (
        [lambda ctx: do("old"), Desk, lambda ctx: do("ship")],
        [lambda ctx: do("new"), Desk, lambda ctx: do("ship")],
        "old ship",
    ),
    "a step among lambdas": (
        [lambda ctx: do("charge"), Desk, lambda ctx: do("ship")],
        [lambda ctx: do("charge"), Desk, lambda ctx: do("thank"), lambda ctx: do("ship")],
        "charge thank ship",
    ),
}


@pytest.mark.parametrize(("before", "after", "expected"), GOES_ON.values(), ids=GOES_ON)
def test_an_edit_of_what_the_run_has_not_reached_lets_it_go_on(before, after, expected):
    workflow(*before)
    handle = paused()
    workflow(*after)
    run = go_on(handle)
    assert (run.status, run.error, done) == ("completed", "", expected.split())
    # Steps that moved are opened again, not recorded twice.
    assert set(run.steps.values_list("status", flat=True)) == {"completed"}
    assert run.steps.filter(name="refund").count() == 1


REFUSED = {
    "a first step": ([Desk], [charge, Desk], "It had reached Desk, where charge now stands."),
    "a finished step moved ahead": ([charge, Desk], [Desk, charge], "reached charge, where Desk"),
    "the open step removed": ([charge, Desk], [charge], "reached Desk, which is no longer there"),
    "a due step moved into a finished workflow": (
        [flow(charge), Desk, ship],
        [flow(charge, ship), Desk],
        "It has passed the place where ship now stands.",
    ),
    "a due step moved into a finished tool": (
        [manager(charge), Desk, ship],
        [manager(charge, ship), Desk],
        "It has passed the place where ship now stands.",
    ),
    "a finished step moved out of a tool": (
        [manager(charge, ship), Desk],
        [manager(ship), Desk, charge],
        "reached charge, which is no longer there",
    ),
    "the taken branch removed": (
        [pick("a", {"a": Desk})],
        [pick("a", {"b": Desk})],
        "It took the branch 'a', which",
    ),
    "two routes swapped": (
        [pick(0, {1: charge}, default=[]), Desk, pick(1, {1: ship}, default=[])],
        [pick(1, {1: ship}, default=[]), Desk, pick(0, {1: charge}, default=[])],
        "It has passed the place where ship now stands.",
    ),
    "parallel branches swapped": ([parallel(charge, Desk)], [parallel(Desk, charge)], "charge"),
    "the open tool removed": (
        [manager(Desk)],
        [type("Manager", (Agent,), {})],
        "reached inner, which is no longer there",
    ),
}


@pytest.mark.parametrize(("before", "after", "reason"), REFUSED.values(), ids=REFUSED)
def test_any_other_edit_fails_the_run_until_the_old_code_is_back(before, after, reason):
    workflow(*before)
    handle = paused()
    so_far = list(done)
    workflow(*after)
    run = go_on(handle)
    assert (run.status, done) == ("failed", so_far)
    assert "steps have changed" in run.error and reason in run.error
    workflow(*before)
    assert handle.retry()
    assert go_on(handle).status == "completed"
    assert len(done) == len(set(done))


class Sms:
    def send(self, ctx):
        do("charge")


class Email:
    def send(self, ctx):
        do("ship")


def made(name):
    def act(ctx):
        do(name)

    return act


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda ctx: do("charge"), lambda ctx: do("ship")),
        (doing("charge"), doing("ship")),
        (made("charge"), made("ship")),
        (partial(do, "charge"), partial(do, "ship")),
        (Sms().send, Email().send),
    ],
)
def test_swapped_steps_of_one_name_never_run_twice(first, second):
    workflow(first, Desk, second)
    handle = paused()
    workflow(second, Desk, first)
    assert "its name does not tell which" in go_on(handle).error
    workflow(first, Desk, second)
    handle.retry()
    assert (go_on(handle).status, done) == ("completed", ["charge", "ship"])


def test_a_step_of_an_earlier_round_may_not_leave_the_loop():
    workflow(loop(Desk, charge, max_iterations=2))
    go_on(handle := paused())
    workflow(loop(Desk, max_iterations=2), charge)
    assert "reached charge, which is no longer there" in go_on(handle).error
    workflow(loop(Desk, ship, charge, max_iterations=2))
    handle.retry()
    assert (go_on(handle).status, done) == ("completed", ["charge", "ship", "charge"])


def test_a_sleep_keeps_its_place_and_is_not_taken_for_another():
    workflow(sleep(86_400), ship)
    handle = paused()
    workflow(sleep(3_600), thank, sleep(86_400), ship)
    assert handle.wake()
    assert "The step sleep that it had reached has moved" in go_on(handle).error
    workflow(sleep(7_200), ship, thank)
    handle.retry()
    assert (go_on(handle).status, done) == ("completed", ["ship", "thank"])


def test_an_event_is_not_given_to_a_wait_for_another():
    workflow(wait_for_event("paid"))
    handle = paused()
    send_event("paid", 91, run_id=handle.run_id)
    workflow(wait_for_event("refunded"))
    assert "It had reached paid, where refunded now stands." in go_on(handle).error
    workflow(wait_for_event("paid", timeout=60, on_timeout=thank), ship)
    handle.retry()
    assert (go_on(handle).output, done) == (91, ["ship"])


def test_an_agent_may_be_put_into_a_workflow_that_keeps_its_state():
    @dataclass
    class Draft:
        total: int = 0

    def before_prompt(self, ctx, prompt):
        ctx.workflow_state.total += 1

    desk = agent(tools=[refund], workflow_state_class=Draft, before_prompt=before_prompt)
    handle = paused()
    del registry["desk"]
    workflow(desk)
    assert "needs a workflow_state_class on Flow" in go_on(handle).error
    workflow(desk, lambda ctx: ctx.workflow_state.total, workflow_state_class=Draft)
    handle.retry()
    assert go_on(handle).output == 2


def test_a_position_without_names_gains_them_under_the_same_steps():
    before = [pick("a", {"a": charge}), Desk, Desk]
    workflow(*before)
    as_the_first_release_stored_it(handle := paused())
    workflow(*before, ship)
    assert "An earlier release" in go_on(handle).error
    workflow(*before)
    handle.retry()
    assert go_on(handle).status == "waiting"
    workflow(pick("a", {"a": [charge, thank]}), Desk, Desk)
    assert "passed the place where thank" in go_on(handle).error
    workflow(*before, ship)
    handle.retry()
    assert (go_on(handle).status, done) == ("completed", ["charge", "ship"])


@pytest.mark.django_db(transaction=True)
def test_the_reason_names_a_step_that_a_crash_had_interrupted(gate):
    workflow(held := step(lambda ctx: gate.hold(), name="pay"))
    with WorkerThread() as first:
        handle = start("desk", "Oi")
        gate.wait()
        first.crash()
    workflow(thank, held)
    run_queued()
    assert row(handle).error.endswith("was running when it died: the step pay.")


@pytest.mark.parametrize("name", [5, "x" * 101, "a\x00"])
def test_a_bad_name_of_a_step_is_refused(name):
    with pytest.raises(DefinitionError, match="cannot be a step's name"):
        step(name=name)


class Size(TextChoices):
    SMALL = "s"


Colour = Enum("Colour", {"RED": (255, 0, 0)})
Point = namedtuple("Point", "x y")


def test_tuples_and_members_of_enums_come_back_from_a_pause_as_they_were():
    value = {"all": [(1, (Decimal(2), Size.SMALL)), Colour.RED, Point(1, 2), ()], "one": Size.SMALL}
    workflow(parallel(lambda ctx: value, Desk), lambda ctx: done.append(ctx.output[0]))
    handle = paused()
    assert go_on(handle).status == "completed"
    assert repr(done[0]) == repr(handle.result().output[0]) == repr(value)


def test_an_output_whose_class_is_gone_is_not_passed_on_as_a_dict():
    def deploy(name):
        output_type = dataclass(type(name, (), {"__annotations__": {"day": int}}))
        planner = type("Planner", (Agent,), {"output_type": output_type})
        register("desk")(flow(planner, Desk))

    deploy("Plan")
    handle = start("desk", "Oi")
    with scripted({"day": 4}, call(refund)):
        run_queued()
    deploy("Schedule")
    assert "Plan that this code does not have" in go_on(handle).error
