import asyncio
import threading
import time
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import pytest
from django.contrib.auth.models import Group
from django.utils.translation import gettext_lazy
from pydantic import Field

from tests.engine.helpers import PATIENCE, go, results, stored_step, workflow
from thena_django import (
    Agent,
    Budget,
    DefinitionError,
    FatalToolError,
    RunFailed,
    RunHandle,
    RunPaused,
    ToolError,
    ToolSpec,
    as_tool,
    context,
    tool,
)
from thena_django.testing import call, run_queued


def agent(*tools, **attributes):
    return type("Desk", (Agent,), {"tools": tools, **attributes})


@tool
def book(
    day: date, seats: Annotated[int, Field(gt=0)] = 1, json: Literal["am", "pm"] = "am"
) -> str:
    """Book a slot.

    Args:
        day: The day of the visit.
    """
    return f"{day:%d/%m} {seats} {json}"


def test_the_schema_comes_from_the_signature_and_docstring(model):
    model.script(call(book, day="2031-02-03"), "Booked.")
    go(agent(book))
    properties = {
        "day": {"type": "string", "format": "date", "description": "The day of the visit."},
        "seats": {"type": "integer", "exclusiveMinimum": 0, "default": 1},
        "json": {"type": "string", "enum": ["am", "pm"], "default": "am"},
    }
    schema = {"type": "object", "properties": properties, "required": ["day"]}
    assert model.requests[0].tools == (
        ToolSpec("book", "Book a slot.", schema | {"additionalProperties": False}),
    )
    assert results(model.requests[1]) == ["03/02 1 am"]


def test_a_tool_stays_a_plain_function():
    assert (book(date(2031, 2, 3), 2), book.__name__) == ("03/02 2 am", "book")


@pytest.mark.parametrize(
    "define", [lambda: tool("book"), lambda: tool(timeout=0)(print), lambda: as_tool(print)]
)
def test_a_bad_option_is_refused_when_the_tool_is_defined(define):
    with pytest.raises(DefinitionError):
        define()


@tool
def refuse() -> str:
    raise ToolError("That slot is taken.")


@tool(timeout=0.01)
async def hang() -> str:
    await asyncio.Event().wait()


@tool(timeout=5)
def time_out_by_itself() -> str:
    raise TimeoutError("Bia's lab is slow")


@pytest.mark.parametrize(
    ("asked", "observation"),
    [
        (call("boook"), "There is no tool named 'boook'. Did you mean 'book'?"),
        (call(book), "Invalid arguments: day: Field required"),
        (
            call(book, day="2031-02-03", seat=2),
            "Invalid arguments: seat: Extra inputs are not permitted",
        ),
        (call(refuse), "That slot is taken."),
        (call(hang), "The tool timed out after 0.01 seconds. It may still have taken effect."),
        (call(time_out_by_itself), "The tool failed with TimeoutError."),
    ],
)
def test_a_failure_becomes_an_observation(model, asked, observation):
    model.script(asked, "Sorry.")
    assert go(agent(book, refuse, hang, time_out_by_itself)).reply == "Sorry."
    assert results(model.requests[1]) == [observation]
    assert stored_step("tool").status == "failed"


def test_the_model_and_the_log_learn_only_an_exceptions_class_and_staff_the_rest(model, caplog):
    holder = "Bia"

    @tool
    def clash() -> str:
        raise KeyError(f"held by {holder}")

    model.script(call(clash), "Sorry.")
    result = go(agent(clash))
    assert results(model.requests[1]) == ["The tool failed with KeyError."]
    assert result.run_id in caplog.text and "Bia" not in caplog.text
    error = stored_step("tool").error
    assert error.startswith("Traceback") and "held by Bia" in error


def test_a_fatal_error_fails_the_run_past_on_error(model):
    @tool
    def fatal() -> str:
        raise FatalToolError("The ledger is corrupt.")

    model.script(call(fatal))
    with pytest.raises(RunFailed, match="FatalToolError: The ledger is corrupt"):
        go(agent(fatal, on_error=lambda self, ctx, error: "Fine."))


def test_calls_of_a_turn_overlap_and_their_results_keep_call_order(transactional_db, model):
    together, second_is_done = threading.Barrier(2), threading.Event()

    @tool
    def meet(name: str) -> str:
        together.wait(PATIENCE)
        assert name == "second" or second_is_done.wait(PATIENCE)
        return name

    def note_end(event):
        if (event.type, event.kind) == ("step.finished", "tool"):
            second_is_done.set()

    model.script([call(meet, name="first"), call(meet, name="second")], "Done.")
    go(agent(meet), on_event=note_end)
    assert results(model.requests[1]) == ["first", "second"]


def test_a_sync_tool_times_out_and_its_late_result_is_dropped(transactional_db, model):
    release = threading.Event()

    @tool(timeout=0.02, idempotent=True)
    def slow() -> str:
        release.wait(PATIENCE)
        return "Late."

    model.script(call(slow), lambda request: release.set() or "Sorry.")
    go(agent(slow))
    assert results(model.requests[1]) == ["The tool timed out after 0.02 seconds."]


def test_a_timeout_starts_when_the_tool_does(model):
    # In a transaction, sync tools take turns on one thread.
    @tool
    def slow() -> str:
        time.sleep(0.6)
        return "Slow."

    @tool(timeout=0.5)
    def quick() -> str:
        return "Quick."

    model.script([call(slow), call(quick)], "Done.")
    go(agent(slow, quick))
    assert results(model.requests[1]) == ["Slow.", "Quick."]


@dataclass
class Slot:
    day: date
    price: Decimal


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: None, "null"),
        (lambda: Decimal("1.50"), "1.50"),
        (lambda: UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (lambda: [Slot(date(2031, 2, 3), Decimal(9))], '[{"day": "2031-02-03", "price": "9"}]'),
        (lambda: gettext_lazy("Yes"), "Yes"),
        (lambda: Group.objects.get(), "Médicos"),
        (lambda: Group.objects.values("name"), '[{"name": "Médicos"}]'),
        (lambda: "a\x00b\ud800", "ab\ufffd"),
        (lambda: "x" * 1_005, "x" * 1_000 + "\n[Cut: 5 more characters are not shown.]"),
    ],
    ids=range(9),
)
def test_any_result_becomes_sensible_text(model, configure, make, text):
    configure(MAX_TOOL_RESULT_LENGTH=1_000)
    Group.objects.create(name="Médicos")
    model.script(call("make"), "Done.")
    go(agent(tool(name="make")(make)))
    assert results(model.requests[1]) == [text]


def test_running_out_of_turns_is_said_plainly(model):
    model.script(*[call(book, day="2031-02-03")] * 10)
    with pytest.raises(RunFailed, match=r"Desk ran out of turns: it took 10 \(max_turns\)"):
        go(agent(book))
    assert len(model.requests) == 10


def test_only_failing_turns_in_a_row_count_towards_max_fails(model):
    mixed = [call(refuse), call(book, day="2031-02-03")]
    model.script(*[call(refuse)] * 4, mixed, *[call(refuse)] * 5)
    with pytest.raises(RunFailed, match="gave up after 5 turns in a row"):
        go(agent(book, refuse, max_turns=20))
    assert len(model.requests) == 10


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_call_that_needs_approval_pauses_the_run_and_keeps_its_id(model, is_approved):
    ran = []

    @tool(needs_approval=lambda ctx, call: call.arguments["amount"] > 100)
    def refund(amount: int) -> str:
        ran.append(amount)
        return context().tool_call_id

    model.script([call(refund, amount=500), call(refund, amount=5)], "Done.")
    with pytest.raises(RunPaused) as paused:
        go(agent(refund))
    handle, (call_id,) = RunHandle(paused.value.run_id), paused.value.call_ids
    assert ran == [5]
    assert handle.approve(call_id) if is_approved else handle.reject(call_id, "Too much.")
    run_queued()
    assert handle.result().reply == "Done."
    assert ran == ([5, 500] if is_approved else [5])
    rejection = "This call was rejected and not made. Too much."
    assert results(model.requests[1])[0] == (call_id if is_approved else rejection)


@tool(needs_approval=True)
def refund(amount: int) -> str:
    return "Refunded."


def test_nobody_is_asked_to_approve_a_call_that_cannot_run(model):
    model.script(call(refund, amount="much"), "Sorry.")
    assert go(agent(refund)).reply == "Sorry."
    model.script(call(refund, amount=1))
    assert go(agent(refund), budget=Budget(max_tool_calls=0)).status == "stopped"


def test_the_condition_for_approval_sees_the_arguments_as_the_tool_will(model):
    seen = []

    @tool(needs_approval=lambda ctx, asked: seen.append(asked.arguments))
    def cancel(slot: int, notify: bool = True) -> None: ...

    model.script(call(cancel, slot="7.0"), "Done.")
    go(agent(cancel))
    assert seen == [{"slot": 7, "notify": True}]


def test_nobody_is_asked_to_approve_a_call_of_a_part_that_has_failed(model):
    @tool
    def fine() -> str:
        return "Fine."

    broken = agent(
        refund,
        fine,
        after_tool=lambda self, ctx, result: 1 / 0,
        on_error=lambda self, ctx, error: "Sorry.",
    )
    model.script([call(refund, amount=1), call(fine)], call(refund, amount=2))
    with pytest.raises(RunPaused) as paused:
        go(workflow(broken, agent(refund)))
    assert len(paused.value.call_ids) == 1
