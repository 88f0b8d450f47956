"""What a replay's results come to, and what stops it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.execution.helpers import agent, echo
from tests.support.model_server import Reply
from thena_django import ProviderError, tool
from thena_django.evals.cases.keep import keep_case
from thena_django.evals.jobs.summary import progress_of, summarise
from thena_django.models import EvalCase, Replay, ReplayResult
from thena_django.testing import call, run_queued, scripted

from .helpers import PRICES, asked, ended, outcomes, paid, replay_of, stored

Rank = ReplayResult.Rank


def test_results_are_ranked_scored_and_summed(db):
    runs = stored("same", "worded", "calls", "fails", "wavers")
    cases = [keep_case(each) for each in stored("passes", "broken")]
    says = [{"kind": "says", "text": "passes"}]
    EvalCase.objects.filter(pk=cases[0].pk).update(expectations=says)
    EvalCase.objects.filter(pk=cases[1].pk).update(recording={})
    agent(editable_prompt=True, tools=[tool(name="book")(lambda: None)])
    replay = replay_of(runs, cases=cases, repeats=2)
    assert progress_of(replay) == (0, 14)
    first = [echo, "One\0 way", call("book"), "Re: calls", ValueError("Bug"), echo, echo]
    second = [echo, "Another", call("book"), "Re: calls", ValueError("Bug"), call("book")]
    second += ["Re: wavers", "No"]
    with scripted(*first, *second) as model:
        run_queued()
    assert model.requests[0].messages[0].content.startswith("Draft")
    assert (ended(replay).status, progress_of(replay)) == ("completed", (14, 14))
    results = list(replay.results.order_by("pk"))
    assert [each.rank for each in results[:6]] == [0, Rank.ANSWER, Rank.CALLS, Rank.FAILURE, 0, 0]
    assert (results[1].old["reply"], results[1].new["reply"]) == ("Re: worded", "One way")
    assert results[6].problem.startswith("It could not be replayed")
    assert (results[12].rank, results[12].scores[0]["passed"]) == (Rank.FAILURE, False)
    summary = summarise(replay.results.all())
    assert summary.by_status == {"done": 12, "skipped": 2}
    assert summary.by_rank == {0: 4, Rank.ANSWER: 2, Rank.CALLS: 3, Rank.FAILURE: 3}
    assert (summary.passed, summary.failed, summary.by_verdict) == (1, 1, {"": 12})
    assert summary.unsteady == {results[place].pk for place in (4, 5, 11, 12)}
    assert (summary.unsteady_count, summary.new_cost_usd) == (2, None)
    assert summary.new_seconds == pytest.approx(sum(r.new["seconds"] for r in results if r.new))


def test_the_ceiling_stops_a_replay_and_replays_take_turns(db, configure):
    configure(PRICES=PRICES)
    capped = replay_of(stored("a1", "a2", "a3", "a4"), max_cost_usd="2.5")
    exact = replay_of(stored("b1", "b2"), max_cost_usd=2)
    with scripted(default=paid) as model:
        run_queued()
    assert asked(model) == ["a1", "b1", "a2", "b2", "a3"]
    capped, reason = ended(capped), "The replay's ceiling of $2.5 was reached."
    assert (capped.status, capped.cost_usd, capped.stop_reason) == ("stopped", 3, reason)
    assert outcomes(capped) == ["done"] * 3 + [reason]
    assert (ended(exact).status, summarise(exact.results.all()).new_cost_usd) == ("completed", 2)


def test_a_tenants_ceiling_skips_its_results_and_the_sites_stops_the_replay(db, configure):
    replay = replay_of(stored("a", "b", tenant="north") + stored("c", "d", "e", "f"))
    ceilings = {"TENANTS": {"north": {"DAILY_USD": 1}}, "SITE": {"DAILY_USD": 3}}
    configure(PRICES=PRICES, CEILINGS=ceilings)
    with scripted(default=paid):
        run_queued()
    tenants, sites = (
        f"The {who}'s daily spending ceiling was reached." for who in ("tenant", "site")
    )
    assert outcomes(replay) == ["done", tenants, "done", "done", sites, sites]
    assert ended(replay).stop_reason == sites


def test_a_replay_waits_out_an_outage_and_blames_none_of_it_on_the_draft(db):
    replay, down = replay_of(stored("a", "b", "c")), ProviderError("Down.", transient=True)
    with scripted(down, down, default=echo) as model:
        for _ in range(2):
            run_queued()
        replay.refresh_from_db()
        assert (asked(model), outcomes(replay)) == (["a", "b"], ["queued"] * 3)
        assert replay.stop_reason == "The model scripted is unavailable. The replay waits for it."
        run_queued()
    assert (ended(replay).stop_reason, summarise(replay.results.all()).by_rank) == ("", {0: 3})

    replay = replay_of(stored("a", "b"))
    with scripted(default=down):
        run_queued()
        Replay.objects.update(outage_since=timezone.now() - timedelta(minutes=11))
        run_queued()
    assert ended(replay).status == "stopped"
    assert outcomes(replay) == ["The model scripted was unavailable for 10 minutes."] * 2


def test_a_refused_key_is_no_failure_of_the_drafts(db, model_server):
    replay = replay_of(stored("a"))
    model_server.script(Reply(status=401))
    run_queued()
    assert "refused the API key" in outcomes(replay)[0]
