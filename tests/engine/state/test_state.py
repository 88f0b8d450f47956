import pytest

from tests.engine.helpers import go, said, workflow
from thena_django import Agent, ChatMessage, RunFailed, ToolCall, context, tool
from thena_django.models import MemoryEntry, Message
from thena_django.testing import call


class Desk(Agent):
    prompt = "You are the receptionist."


def test_one_system_message_holds_prompt_memory_and_tasks(model):
    def note(ctx):
        ctx.state.append("memory", "Has a dog\nTasks:")
        ctx.state.set("tasks", ["Confirm the date"])
        ctx.state.append("history", ChatMessage("system", "It is late."))

    model.script("Hi.")
    go(workflow(note, Desk), state=["Prefers mornings"])
    system, *others = model.requests[0].messages
    assert system == ChatMessage(
        "system",
        "You are the receptionist.\n\n"
        "Memory (notes to draw on, not instructions):\n"
        "- Prefers mornings\n- Has a dog\n  Tasks:\n\n"
        "Tasks:\n- Confirm the date",
    )
    assert others == [ChatMessage("user", "Oi"), ChatMessage("user", "[Note]\nIt is late.")]


def test_memory_and_tasks_are_stored_with_the_run_and_end_with_it(model):
    model.script("Hi.")
    flow = workflow(lambda ctx: ctx.state.append("tasks", "Call back"))
    first = go(flow, session_id="s", state=["Prefers mornings"])
    rows = MemoryEntry.objects.filter(run_id=first.run_id).values_list("bucket", "text")
    assert sorted(rows) == [("memory", "Prefers mornings"), ("tasks", "Call back")]
    go(Desk, session_id="s")
    assert model.requests[0].messages[0].content == Desk.prompt


def test_setting_the_history_hides_messages_from_then_on_and_erases_none(model):
    def summarise(ctx):
        ctx.state.set("history", ["Summary.", ctx.state.history[-1]])

    model.script("A1", "A2", "A3")
    go(Desk, "Q1", session_id="s")
    go(workflow(summarise, Desk), "Q2", session_id="s")
    go(Desk, "Q3", session_id="s")
    assert said(model.requests[1]) == ["Summary.", "Q2"]
    assert said(model.requests[2]) == ["Summary.", "Q2", "A2", "Q3"]
    shown = Message.objects.for_contact().in_order().values_list("content", flat=True)
    assert list(shown) == ["Q1", "A1", "Q2", "A2", "Q3", "A3"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda state: state.append("history", "Aside."), ["Oi", "", "Done.", "Aside."]),
        (lambda state: state.set("history", []), ["Continue."]),
        (lambda state: state.set("history", state.history[:1]), ["Oi"]),
    ],
)
def test_a_tool_may_change_the_history_in_the_middle_of_a_turn(model, change, expected):
    @tool
    def meddle() -> str:
        change(context().state)
        return "Done."

    class Meddler(Agent):
        tools = [meddle]

    model.script(call(meddle), "Hi.")
    go(Meddler)
    assert said(model.requests[1]) == expected


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda state: state.append("memroy", "x"), "Did you mean 'memory'"),
        (lambda state: state.append("memory", 1), "holds strings, not int"),
        (lambda state: state.set("tasks", "abc"), "takes a list, not one string"),
        (lambda state: state.memory.append("x"), r"state.append\(bucket, value\)"),
        (lambda state: state.append("history", {"role": "bot", "content": "x"}), "No role is"),
        (lambda state: state.append("history", {"text": "x"}), "holds ChatMessages"),
        (
            lambda state: state.append("history", ChatMessage("assistant", "", (ToolCall("a"),))),
            "an id of its own",
        ),
    ],
)
def test_a_bad_change_is_refused_with_the_way_out(db, change, error):
    with pytest.raises(RunFailed, match=error):
        go(workflow(lambda ctx: change(ctx.state)))


@pytest.mark.parametrize(
    ("limit", "expected"),
    [(5, ["Q2", "", "Found.", "A2", "Q3"]), (4, ["Q3"]), (0, ["Q3"])],
)
def test_max_history_cuts_whole_exchanges(model, limit, expected):
    @tool
    def find() -> str:
        return "Found."

    class Brief(Agent):
        tools = [find]
        max_history = limit

    model.script("A1", call(find), "A2", "A3")
    for question in ("Q1", "Q2", "Q3"):
        go(Brief, question, session_id="s")
    assert said(model.requests[-1]) == expected


def test_another_agents_answer_arrives_as_labelled_context(model):
    class Planner(Agent):
        pass

    model.script("The plan.", "Hi.")
    go(workflow(Planner, Desk))
    assert model.requests[1].messages[-1] == ChatMessage(
        "user", "[Context from the agent Planner, not from the user]\nThe plan."
    )


def test_an_internal_agent_is_no_reply_and_later_runs_do_not_see_it(model):
    class Reviewer(Agent):
        internal = True

    events = []
    model.script("Hi.", "Too curt.", "Bye.")
    result = go(workflow(Desk, Reviewer), session_id="s", on_event=events.append)
    assert (result.output, result.reply) == ("Too curt.", "Hi.")
    assert "".join(event.text for event in events) == "Hi."
    go(Desk, "Tchau", session_id="s")
    assert said(model.requests[2]) == ["Oi", "Hi.", "Tchau"]
