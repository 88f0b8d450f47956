from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import pytest
from django.utils import timezone

from tests.admin.helpers import ADMIN, UPDATE, executed, listed, queued, text_of, waiting
from thena_django import RunHandle
from thena_django.admin.dashboard import statistics
from thena_django.admin.generic import filters
from thena_django.admin.generic.filters import PERIODS
from thena_django.models import Run, Worker
from thena_django.testing import call, run_queued, scripted

DASHBOARD = f"{ADMIN}/dashboard/"


def ended(hours_ago, status="completed", elapsed=1, cost="0"):
    at = timezone.now() - timedelta(hours=hours_ago)
    return Run(workflow="w", status=status, finished_at=at, elapsed=elapsed, cost_usd=Decimal(cost))


def test_an_empty_site(desk):
    text = text_of(desk.get(DASHBOARD))
    assert "Nothing is running or waiting." in text and "No run ended in this period." in text


def test_a_run_of_under_a_second_falls_in_its_own_bar(desk):
    Run.objects.bulk_create([ended(3, elapsed=seconds) for seconds in (0, 0.2, 20)])
    assert [bar.runs for bar in desk.get(DASHBOARD).context["history"].bars if bar.runs] == [3]


def test_what_is_going_on_now(desk):
    now = timezone.now()
    waiting(contact_name="Ana")
    queued(), queued(), queued(run_at=now + timedelta(days=1))
    beat = {"capacity": 200, "load": 7, "heartbeat_at": now}
    Worker.objects.create(name="here", expires_at=now + timedelta(minutes=5), **beat)
    Worker.objects.create(name="gone", expires_at=now - timedelta(minutes=5), **beat)
    response = desk.get(DASHBOARD, headers=UPDATE)
    text = text_of(response)
    assert "Running 0 Queued 2 and 1 scheduled Waiting 1 for approval Workers alive 1" in text
    assert "refund needs approval" in text
    assert "history" not in response.context
    workers = text_of(desk.get(f"{ADMIN}/worker/"))
    assert "here thena_worker Alive 7 of 200" in workers and "gone thena_worker Dead –" in workers


def test_outcomes_latency_and_cost_fall_in_the_right_bars(desk):
    runs = [ended(3, elapsed=seconds, cost="0.01") for seconds in range(1, 101)]
    Run.objects.bulk_create([*runs, ended(5, "failed", 999, "0.5"), ended(30, cost="7")])
    response = desk.get(DASHBOARD)
    history = response.context["history"]
    assert (history.whole.runs, history.whole.cost_usd) == (101, Decimal("1.5"))
    filled = [
        (start, bar) for start, bar in zip(history.starts, history.bars, strict=True) if bar.runs
    ]
    assert [dict(bar.outcomes) for _, bar in filled] == [{"failed": 1}, {"completed": 100}]
    assert timedelta(0) <= runs[0].finished_at - filled[1][0] < timedelta(hours=1)
    assert history.whole.percentile(0.5) == pytest.approx(50, rel=0.1)
    assert history.whole.percentile(0.95) == pytest.approx(95, rel=0.1)
    assert "Runs ended 101 Failed 1 1% of runs" in text_of(response)
    assert "Cost $8.50" in text_of(desk.get(DASHBOARD, {"period": "week"}))


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
@pytest.mark.parametrize("period", PERIODS)
def test_each_period_counts_what_its_list_does(desk, settings, period, zone):
    settings.TIME_ZONE = zone
    hours = PERIODS[period].length / timedelta(hours=1)
    played = ended(0)
    played.is_playground = True
    runs = [ended(hours - 0.01), ended(hours - 0.01, "failed"), ended(0), ended(hours + 0.01)]
    Run.objects.bulk_create([*runs, played])
    response = desk.get(DASHBOARD, {"period": period})
    found = [
        (value, len(listed(desk.get(url)))) for _, value, _, url in response.context["figures"][:2]
    ]
    assert found == [("3", 3), ("1", 1)]
    assert sum(bar.runs for bar in response.context["history"].bars) == 3


def test_a_linked_list_counts_as_far_as_the_dashboard(desk, monkeypatch):
    Run.objects.bulk_create(ended(1) for _ in range(230))
    assert "230 runs" in text_of(desk.get(f"{ADMIN}/run/?ended=day"))
    monkeypatch.setattr(filters, "MAX_COUNTED", 220)
    assert "More than 220 runs" in text_of(desk.get(f"{ADMIN}/run/?ended=day"))


def test_tool_error_rates(desk):
    executed([call("look_up", query="x"), call("look_up"), call("crash")], "Sorry.")
    assert "look_up 2 1 50% crash 1 1 100%" in text_of(desk.get(DASHBOARD))


def test_a_rejected_call_is_not_the_tools_error(desk):
    decided = [waiting(), waiting()]
    with scripted("Done.", "Done."):
        RunHandle(decided[0].pk).approve(decided[0].approvals.get().call_id)
        RunHandle(decided[1].pk).reject(decided[1].approvals.get().call_id, "Too late")
        run_queued()
    assert "refund 1 0 0%" in text_of(desk.get(DASHBOARD))


def test_figures_that_leave_runs_out_say_so(desk, monkeypatch):
    monkeypatch.setattr(statistics, "MAX_RUNS", 2)
    Run.objects.bulk_create([ended(1), ended(2)])
    assert "cover the latest" not in text_of(desk.get(DASHBOARD))
    ended(3).save()
    assert "The figures cover the latest 2," in text_of(desk.get(DASHBOARD))


@pytest.mark.parametrize("hour", [0, 1, 2, 20])
@pytest.mark.parametrize("period", PERIODS)
def test_bars_follow_each_other_across_a_change_of_the_clocks(monkeypatch, period, hour):
    now = datetime(2026, 10, 25, hour, 31, tzinfo=UTC)
    monkeypatch.setattr(timezone, "now", lambda: now)
    with timezone.override("Europe/Lisbon"):
        starts = [start.astimezone(UTC) for start in PERIODS[period].starts()]
    assert all(earlier < later for earlier, later in pairwise(starts))
    assert timedelta(0) <= now - starts[-1] < PERIODS[period].step + timedelta(hours=1)
