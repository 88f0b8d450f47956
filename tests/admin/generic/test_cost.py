"""How a cost reads, and what staff are told of a model call."""

import re
from decimal import Decimal

import pytest

from tests.admin.helpers import ADMIN, executed, queued, run_url, text_of
from thena_django import ChatResponse, ProviderError, TokenUsage
from thena_django.models import Run, Step
from thena_django.providers import FallbackProvider
from thena_django.testing import ScriptedProvider, call, run_queued, use_provider

LIST, DASHBOARD = f"{ADMIN}/run/", f"{ADMIN}/dashboard/"


def answer(model, usage=(1_000, 500), **fields):
    return ChatResponse("Yes.", usage=usage and TokenUsage(*usage), model=model, **fields)


@pytest.fixture(autouse=True)
def _prices(configure):
    rates = {"paid": 10, "free": 0, "cheap": "0.05"}
    configure(PRICES={name: {"input": rate, "output": rate} for name, rate in rates.items()})


def pages(desk, run):
    return [text_of(desk.get(url)) for url in (LIST, run_url(run), DASHBOARD)]


def test_a_call_in_flight_raises_no_warning(desk):
    run = executed(answer("paid"))
    Run.objects.update(status="running", finished_at=None, unpriced_calls=1)
    page = text_of(desk.get(run_url(run)))
    assert "Cost $0.015+" in page and "Leaves out" not in page


def test_a_cost_that_is_not_known_never_reads_as_zero(desk):
    listed, page, dashboard = pages(desk, executed(answer("local")))
    assert "Unknown 1,500 tokens" in listed
    assert "Cost Unknown 1 call of unknown cost" in page
    assert "Cost: Unknown · 1 call of unknown cost" in page
    assert "Cost Unknown 1,500 tokens · 1 call of unknown cost" in dashboard
    assert "The cost is unknown." in dashboard
    assert "$" not in listed + page + dashboard


@pytest.mark.parametrize(
    ("reply", "figure"),
    [
        (answer("free"), "$0.00"),
        (answer("paid"), "$0.015"),
        (answer("cheap", (1, 1)), "<$0.0001"),
        (answer("cheap", (500, 500)), "<$0.0001"),
        (answer("cheap", (1_000, 1_000)), "$0.0001"),
    ],
)
def test_a_known_cost_has_no_mark_and_is_zero_only_if_it_is(desk, reply, figure):
    for text in pages(desk, executed(reply)):
        assert f" {figure} " in text
        assert not re.search("nknown|≈|estimated", text)


def test_an_estimate_is_marked(desk):
    run = executed(answer("paid", usage=None))
    listed, page, dashboard = pages(desk, run)
    assert re.search(rf"≈\$0\.000\d ≈{run.tokens} tokens", listed)
    assert re.search(r"Cost ≈\$0\.000\d 1 call estimated", page)
    assert re.search(r"Cost ≈\$0\.000\d ≈\d+ tokens · 1 call estimated", dashboard)


def test_a_total_says_how_many_calls_it_leaves_out(desk):
    look = ChatResponse(tool_calls=(call("look_up", query="x"),), usage=TokenUsage(5, 5))
    run = executed(look, look, answer("paid"))
    executed(answer("local"))
    listed, page, dashboard = pages(desk, run)
    assert run.cost_usd == Decimal("0.015")
    assert "$0.015+ 1,520 tokens 2 calls left out" in listed
    assert "Cost $0.015+ Leaves out 2 calls of unknown cost" in page
    assert "Cost $0.015+ 3,020 tokens · Leaves out 3 calls of unknown cost" in dashboard


def test_the_chart_marks_a_bar_whose_cost_is_unknown(desk):
    paid, local = executed(answer("paid")), executed(answer("local"))
    earlier = desk.get(DASHBOARD).context["history"].starts[3]
    Run.objects.filter(pk=local.pk).update(finished_at=earlier)
    response = desk.get(DASHBOARD)
    cells = [cell for _, (cell,) in response.context["charts"]["cost"].rows]
    assert cells[2:4] == ["$0.00", "Unknown · 1 call of unknown cost"]
    assert f"${paid.cost_usd.normalize()}" in cells
    assert response.text.count('<text class="thena-question"') == 1


def test_a_cut_answer_is_marked_in_the_list_and_on_its_page(desk):
    whole = executed("Yes.")
    assert all("cut short" not in text for text in pages(desk, whole))
    cut = executed(answer("paid", finish_reason="length", token_limit=500))
    assert all("Answer cut short" in text for text in pages(desk, cut)[:2])


def folded_rows(desk, run):
    """What the timeline shows before any row is opened."""
    timeline = desk.get(run_url(run)).text.partition("thena-timeline")[2].partition("</ol>")[0]
    return " ".join(re.findall(r"<summary>.*?</summary>", timeline, re.DOTALL))


def test_a_retry_and_a_fallback_are_told_on_the_row(desk):
    down = ScriptedProvider(ProviderError("<b>Away</b>", transient=True))
    spare = ScriptedProvider(answer("paid", finish_reason="content_filter"), "Yes.")
    with use_provider(FallbackProvider(down, spare)):
        run = queued()
        run_queued()
    shown = folded_rows(desk, run)
    assert "A fallback answered after this error: &lt;b&gt;Away&lt;/b&gt;" in shown
    assert "A content filter stopped an answer, so the model was asked again." in shown


@pytest.mark.parametrize(
    ("meta", "sentence"),
    [
        ({"left_out_by_filter": 4}, "so 4 earlier messages were left out."),
        ({"left_out_files": ["a.pdf", "b.png"]}, "could not take these files: a.pdf, b.png"),
        ({"asked_again_after": ["length"]}, "An answer was cut short, so the model was asked"),
        ({"left_out_by_filter": "x", "left_out_files": 3, "fell_back_after": None}, ""),
        ({"adapted": ["merged_roles"], "history_cut_to": 4}, ""),
    ],
)
def test_what_the_model_was_not_given_is_told_on_the_row(desk, meta, sentence):
    run = executed("Yes.")
    Step.objects.filter(kind="model").update(meta=meta)
    shown = folded_rows(desk, run)
    assert sentence in shown
    assert shown.count("thena-caveat") == bool(sentence)


def test_a_conversation_shows_the_cost_of_its_runs(desk):
    for model in ("paid", "local"):
        run = executed(answer(model), session_id="ana")
    text = text_of(desk.get(f"{ADMIN}/conversation/{run.conversation_id}/change/"))
    assert "Cost: $0.015" in text and "Cost: Unknown" in text
