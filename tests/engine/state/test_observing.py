import json
from decimal import Decimal

import pytest

from tests.engine.helpers import go, results, stored_step, workflow
from thena_django import (
    Agent,
    ChatResponse,
    InvalidInput,
    RunFailed,
    TokenUsage,
    ToolCall,
    loop,
    mask_secrets,
    parallel,
    tool,
)
from thena_django.models import Run
from thena_django.testing import call


@tool
def find(day: int) -> str:
    return "Found."


class Desk(Agent):
    prompt = "Be brief."
    tools = [find]


def test_both_kinds_of_listener_get_the_events_in_order(model, configure):
    site_wide, own = [], []
    configure(LISTENERS=[site_wide.append])
    model.script(call(find, day=3), "Good morning")
    go(Desk, on_event=own.append)
    assert own == site_wide
    assert [f"{event.type} {event.kind}".strip() for event in own] == [
        "run.started",
        "step.started workflow",
        "step.started agent",
        "step.started model",
        "step.finished model",
        "step.started tool",
        "step.finished tool",
        "step.started model",
        "text.delta model",
        "text.delta model",
        "step.finished model",
        "step.finished agent",
        "step.finished workflow",
        "run.finished",
    ]
    assert (own[5].details["input"], own[6].details["output"]) == ({"day": 3}, "Found.")
    assert all(json.dumps(event.details) for event in own)


def broken(event):
    raise ValueError(event.details)


async def never_awaited(event):
    pass


@pytest.mark.parametrize(
    ("listener", "logged"), [(broken, "in broken"), (lambda event: never_awaited(event), "async")]
)
def test_a_bad_listener_is_logged_and_changes_nothing(model, caplog, listener, logged):
    model.script("For Ana only.")
    assert go(Desk, on_event=listener).reply == "For Ana only."
    assert logged in caplog.text and "Ana" not in caplog.text


@pytest.mark.parametrize("listener", [never_awaited, "print"])
def test_an_on_event_that_could_never_be_called_is_refused(db, listener):
    with pytest.raises(InvalidInput, match="on_event must be a plain function"):
        go(Desk, on_event=listener)
    assert not Run.objects.exists()


def test_steps_are_stored_as_a_tree_with_timings_and_usage(model, configure):
    usage = TokenUsage(900, 100)
    configure(PRICES={"scripted": {"input": 1, "output": 1}})
    asked = ChatResponse(tool_calls=(ToolCall("find", {"day": 3}),), usage=usage)
    model.script(asked, ChatResponse("Hi.", usage=usage))
    go(workflow(loop(parallel(Desk), max_iterations=1)))
    steps = list(Run.objects.get().steps.order_by("number"))
    kinds = {step.number: step.kind for step in steps}
    assert [
        (kinds.get(s.parent_number), s.kind, s.name, s.chat_calls, s.tool_calls, s.tokens)
        for s in steps
    ] == [
        (None, "workflow", "flow", 2, 1, 2000),
        ("workflow", "loop", "loop", 2, 1, 2000),
        ("loop", "parallel", "parallel", 2, 1, 2000),
        ("parallel", "agent", "Desk", 2, 1, 2000),
        ("agent", "model", "scripted", 1, 0, 1000),
        ("agent", "tool", "find", 0, 1, 0),
        ("agent", "model", "scripted", 1, 0, 1000),
    ]
    root = steps[0]
    assert root.cost_usd == Decimal("0.002")
    assert all(root.started_at <= s.started_at <= s.ended_at <= root.ended_at for s in steps)
    assert [steps[4].input, steps[6].input] == [{"system": "Be brief."}, None]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Authorization: Bearer abc.def-123", "Authorization: Bearer ***"),
        ("{'Authorization': 'Basic YW5hOnB3'}", "{'Authorization': 'Basic ***'}"),
        ("postgres://ana:p@ss@db/clinic", "postgres://ana:***@db/clinic"),
        ("redis://:hunter2@cache:6379", "redis://:***@cache:6379"),
        ("GET /x?key=abc123&day=3", "GET /x?key=***&day=3"),
        ('{"api_key": "two words"}', '{"api_key": "***"}'),
        ("DB_PASSWORD=hunter2 next", "DB_PASSWORD=*** next"),
        ("bad key sk-proj-A1b2C3d4E5f6G7h8.", "bad key ***."),
        ("max_tokens=5 at http://host:80/a@b", "max_tokens=5 at http://host:80/a@b"),
        *(
            (prose, prose)
            for prose in (
                "Error validating access token: Session has expired on Monday",
                "Error validating access token: The user has not authorized it",
                "Invalid token: sessão expirada",
                "Bearer authentication failed",
            )
        ),
        ("bad token: a8Fk2x was refused", "bad token: *** was refused"),
        ("bad token: kQzRtw was refused", "bad token: *** was refused"),
        ("token: banana", "token: ***"),
        ("verify_token: banana was refused", "verify_token: *** was refused"),
        ("password: Banana was refused", "password: *** was refused"),
        ("Authorization: Bearer banana was refused", "Authorization: Bearer *** was refused"),
        ("thena_django_conversation", "thena_django_conversation"),
    ],
)
def test_mask_secrets(text, masked):
    assert mask_secrets(text) == masked


def test_secrets_are_masked_in_errors_steps_events_and_logs(model, configure, caplog):
    secrets = ["hunter2", "123.456.789-00"]
    leak = f"postgres://ana:{secrets[0]}@db for {secrets[1]}"

    @tool
    def connect(password: str) -> str:
        return leak

    def fail(ctx):
        ctx.meta(url=leak, nested={"access_token": secrets[0]})
        raise ConnectionError(leak)

    events = []
    configure(MASK_SECRETS=lambda text: mask_secrets(text).replace(secrets[1], "[id]"))
    model.script(call(connect, password=secrets[0]), "Done.")
    with pytest.raises(RunFailed, match=r"postgres://ana:\*\*\*@db for \[id\]"):
        go(workflow(type("Desk", (Agent,), {"tools": [connect]}), fail), on_event=events.append)
    run = Run.objects.get()
    shown = f"{run.error} {run.traceback} {list(run.steps.values())} {events} {caplog.text}"
    assert not any(secret in shown for secret in secrets)
    assert stored_step("tool").input == {"password": "***"}
    assert results(model.requests[1]) == [leak]
