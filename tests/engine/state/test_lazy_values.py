"""Django hands out values that do their work when read. The engine reads them in the run scope."""

import pytest
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Permission
from django.utils import translation
from django.utils.translation import gettext_lazy

from tests.engine.helpers import go, results, said, stored_step, workflow
from thena_django import (
    Agent,
    ProviderError,
    RunAborted,
    RunFailed,
    RunHandle,
    RunPaused,
    ToolError,
    ToolResult,
    loop,
    tool,
)
from thena_django.testing import call

YES = gettext_lazy("Yes")


@pytest.fixture(autouse=True)
def _in_portuguese(configure):
    configure(RUN_SCOPE=lambda: translation.override("pt-br"))


@tool
def find() -> str:
    return "Found."


def desk(**attributes):
    return type("Desk", (Agent,), {"tools": [find], **attributes})


def usernames(*args):
    return get_user_model().objects.values_list("username", flat=True)


def test_a_translated_apology_from_on_error_is_the_reply(model):
    model.script(ProviderError("Down."))
    assert go(desk(on_error=lambda self, ctx, error: YES)).reply == "Sim"


def test_a_translation_from_a_hook_is_in_the_runs_language(model):
    hooks = dict.fromkeys(["before_prompt", "after_tool", "after_response"], lambda *args: YES)
    model.script(call(find), "No.")
    assert go(desk(**hooks)).reply == "Sim"
    assert [model.requests[1].messages[0].content, *results(model.requests[1])] == ["Sim", "Sim"]


def test_a_translated_tool_error_is_in_the_runs_language(model):
    @tool
    def refuse() -> None:
        raise ToolError(YES)

    model.script(call(refuse), "Sorry.")
    go(desk(tools=[refuse]))
    assert results(model.requests[1]) == ["Sim"]


def test_the_state_takes_a_translation(model):
    def note(ctx):
        ctx.state.append("tasks", YES)
        ctx.state.append("history", YES)

    model.script("Done.")
    go(workflow(note, desk()))
    assert model.requests[0].messages[0].content == "Tasks:\n- Sim"
    assert said(model.requests[0]) == ["Oi", "Sim"]


@pytest.mark.parametrize("hook", [usernames, lambda *args: ToolResult(usernames())])
def test_after_tool_may_return_a_queryset(model, admin_user, hook):
    model.script(call(find), "Done.")
    go(desk(after_tool=hook))
    assert results(model.requests[1]) == ['["admin"]']


def test_a_queryset_may_decide_a_loop(admin_user):
    go(workflow(loop(lambda ctx: None, until=usernames)))
    assert stored_step("loop").meta == {"iterations": 1, "ended": "until"}


def test_a_queryset_may_decide_an_approval(model, admin_user):
    model.script(call("refund"))
    with pytest.raises(RunPaused):
        go(desk(tools=[tool(name="refund", needs_approval=usernames)(lambda: None)]))


def text_that_queries():
    return Permission.objects.get(codename="add_group")


@pytest.mark.parametrize(
    ("make", "stored"),
    [
        (lambda: YES, "Sim"),
        (text_that_queries, "Can add group"),
        (lambda: ValueError(text_that_queries()), "ValueError"),
    ],
)
def test_any_reason_aborts_the_run(db, make, stored):
    reason = make()
    with pytest.raises(RunAborted) as aborted:
        go(workflow(lambda ctx: ctx.abort(reason)))
    assert aborted.value.reason is reason
    with pytest.raises(RunAborted, match=f"{stored}$"):
        RunHandle(aborted.value.run_id).result()


def test_an_error_whose_text_queries_is_still_the_runs_error(db):
    def refuse(ctx):
        raise LookupError(text_that_queries())

    with pytest.raises(RunFailed, match=r"failed: LookupError$"):
        go(workflow(refuse))
