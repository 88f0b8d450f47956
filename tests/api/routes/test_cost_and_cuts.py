"""A caller can tell an unknown cost from none, and a cut reply from a whole one."""

import pytest

from thena_django import ChatResponse
from thena_django.testing import run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)


def test_every_usage_counts_unpriced_and_estimated_calls(boss):
    with scripted("Yes."):
        run_id = boss.start()["id"]
        run_queued()
    usages = [boss.get(f"runs/{run_id}").json()["usage"]]
    usages += [step["usage"] for step in boss.items(f"runs/{run_id}/steps")]
    usages += [e["details"]["usage"] for e in boss.events(run_id) if "finished" in e["type"]]
    counts = {(float(u["cost_usd"]), u["unpriced_calls"], u["estimated_calls"]) for u in usages}
    assert counts == {(0, 1, 1)}


@pytest.mark.parametrize("reason", ["stop", "length"])
def test_an_ordinary_user_is_told_whether_the_reply_was_cut(ana, boss, reason):
    with scripted(ChatResponse("Take two", finish_reason=reason, token_limit=2)):
        run_id = ana.start()["id"]
        run_queued()
    is_cut = reason == "length"
    assert [each.get(f"runs/{run_id}").json()["is_cut"] for each in (ana, boss)] == [is_cut] * 2
    assert ana.events(run_id)[-1]["details"] == {"reply": "Take two", "is_cut": is_cut}
