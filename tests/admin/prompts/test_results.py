"""Versions side by side."""

from django.test import Client

from tests.admin.helpers import ADMIN, by_tenant, executed, make_user, queued, text_of
from tests.execution.helpers import agent
from tests.prompts.helpers import published
from thena_django import Agent, transfer_to_human
from thena_django.models import Rating, Run
from thena_django.testing import call

RESULTS = f"{ADMIN}/promptversion/results/?agent="


def ran(*answers, cost=0, thumb="", **options):
    run = executed(*answers, workflow="desk", **options)
    Run.objects.filter(pk=run.pk).update(cost_usd=cost, unpriced_calls=0, estimated_calls=0)
    if thumb:
        Rating.objects.create(run=run, value=thumb)
    return run


def runs_of(client, query):
    page = client.get(RESULTS + query)
    names = [name for name, *_ in page.context["columns"]]
    return dict(zip(names, (figure for figure, _ in page.context["rows"][0][1]), strict=True))


def test_each_version_shows_how_its_runs_went(desk, configure, monkeypatch):
    class Billing(Agent):
        editable_prompt = True

    agent(editable_prompt=True, tools=[transfer_to_human], transfers_to=[Billing])
    ran("Hi", cost=1, thumb="down", tenant="north")
    version = published("Site")
    ran(call("transfer_to_human", reason="Pain"), "Bye", cost=2, tenant="north", session_id="a")
    ran(call("transfer_to_billing"), "Hi", cost=4, thumb="up", tenant="south")
    ran(RuntimeError("Away"), cost=3, thumb="down", tenant="south")
    ran("Hi", cost=3, thumb="up", tenant="south")
    Run.objects.filter(pk=ran("Hi", cost=99, thumb="down").pk).update(is_playground=True)
    published("North's", tenant="north")
    ran("Hi", tenant="north")
    queued(workflow="desk")

    page = text_of(desk.get(f"{RESULTS}Desk"))
    assert "Completed 100% 1 of 1 75% 3 of 4 Failed 0% 0 of 1 25% 1 of 4" in page
    assert "Handed to staff 0% 0 of 1 25% 1 of 4 Helpful 0% 0 of 1 66.7% 2 of 3" in page
    assert "Cost of a run $1.00 $3.00" in page
    code = "The code's prompt"
    assert runs_of(desk, "Billing") == {code: "1"}
    assert runs_of(desk, f"Desk&show={version.pk}") == {"Version 1": "4"}
    in_north = {code: "1", "The site's version 1": "1", "Version 1": "1"}
    assert runs_of(desk, "Desk&tenant=north") == in_north

    monkeypatch.setattr("thena_django.admin.prompts.results.MAX_RUNS", 3)
    assert runs_of(desk, "Desk")["Version 1"] == "2"  # The third is the playground's.

    configure(ACCESS_POLICY=by_tenant)
    north = Client()
    north.force_login(make_user("ana", "view_promptversion", "view_run", tenant="north"))
    assert runs_of(north, "Desk") == {code: "1", "Version 1": "1"}
    configure(ACCESS_POLICY=lambda user, rows: by_tenant(user, rows).exclude(session_id="a"))
    assert runs_of(north, "Desk") == {code: "1", "Version 1": "–"}
