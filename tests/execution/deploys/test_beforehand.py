"""`check --database` and `thena_runs check` tell which runs new code could not resume."""

import json
from dataclasses import dataclass
from io import StringIO

import pytest
from django.core import checks
from django.core.management import CommandError, call_command

from tests.execution.helpers import row, workflow
from thena_django import Workflow, start, step
from thena_django.engine.definition.registry import registry

from .helpers import Desk, go_on, paused

pytestmark = pytest.mark.django_db


def verify(ctx):
    pass


def warnings(code, **options):
    found = checks.run_checks(tags=["thena_django"], **options)
    return [each.msg for each in found if each.id == f"thena_django.{code}"]


def unresumable(*options):
    out = StringIO()
    with pytest.raises(CommandError, match="could not resume"):
        call_command("thena_runs", "check", *options, stdout=out)
    return out.getvalue()


def test_both_list_the_runs_that_an_edit_would_fail_and_change_nothing(django_assert_num_queries):
    workflow(Desk)
    first, second, unbegun = paused(), paused(session_id="s"), start("desk", "Oi")
    before = vars(row(first)) | {"_state": None}
    workflow(Desk, verify)
    assert warnings("W033", databases=["default"]) == []
    call_command("thena_runs", "check", stdout=(out := StringIO()))
    assert out.getvalue() == "This code can resume every run.\n"

    workflow(verify, Desk)
    reason = (
        "The workflow's steps have changed since the run began. It had reached Desk, where verify "
        "now stands. It can be retried once the earlier code is back."
    )
    ids = f"{row(second).short_id}, {row(first).short_id}"
    assert warnings("W033", databases=["default"]) == [
        f"This code could not resume 2 unfinished runs of 'desk' ({ids}). {reason}"
    ]
    with django_assert_num_queries(0):
        assert "thena_django.W033" not in {each.id for each in checks.run_checks()}
    assert json.loads(unresumable("--json", "--session-id=s")) == [
        {"id": second.run_id, "workflow": "desk", "status": "waiting", "reason": reason}
    ]
    listed = unresumable()
    assert first.run_id in listed and reason in listed and unbegun.run_id not in listed
    assert vars(row(first)) | {"_state": None} == before

    assert go_on(first).error == f"CannotResume: {reason}"
    assert first.run_id not in unresumable()
    assert first.run_id in unresumable("--status=failed")


def test_they_find_data_and_state_that_no_longer_fit_and_workflows_that_are_gone():
    def deploy(data_type, state_type):
        state = {"__annotations__": {"note": state_type}, "note": "secret"}
        inner = {"steps": [Desk], "workflow_state_class": dataclass(type("Draft", (), state))}
        data_class = dataclass(type("Order", (), {"__annotations__": {"id": data_type}}))
        workflow(type("Inner", (Workflow,), inner), data_class=data_class)

    deploy(str, str)
    paused(data={"id": "secret"})
    deploy(int, str)
    assert "no longer fits: id: " in unresumable()
    deploy(str, int)
    assert "no longer fits: note: " in unresumable() and "secret" not in unresumable()
    del registry["desk"]
    assert "No workflow is registered as 'desk'" in unresumable()


def test_steps_that_share_a_name_are_reported():
    registry.clear()
    workflow(verify, step(idempotent=True)(verify), lambda ctx: 1, step(lambda ctx: 2, name="two"))
    assert warnings("W014") == []
    workflow(lambda ctx: "charge", Desk, lambda ctx: "ship")
    assert warnings("W014") == [
        "2 different steps are named '<lambda>', so a run that waits through a deploy cannot "
        "tell them apart by name."
    ]
