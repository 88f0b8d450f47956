"""The recipe for a refund is run as it is written."""

import re

from tests.engine.test_docs import DOCS
from thena_django import RunHandle, run, start
from thena_django.models import Approval
from thena_django.testing import call, run_queued, scripted


def test_the_recipe_for_a_refund(db):
    section = (DOCS / "how-to/approvals.md").read_text().partition("## A refund with approval")[2]
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], {"__name__": "recipe"})
    small, large = (call("refund", order=7, amount=amount) for amount in (5, "91.50"))
    with scripted(small, "Done.", large, "You are welcome.", ""):
        assert run("refunds", "Refund 5", session_id="s1").reply == "Done."
        handle = start("refunds", "Refund the rest", session_id="s1")
        run_queued()
        assert run("refunds", "Ok thanks!", session_id="s1").reply == "You are welcome."
        approval = Approval.objects.get(description="Refund 91.50 on order 7")
        RunHandle(approval.run_id).approve(approval.call_id, arguments={"amount": 10})
        run_queued()
    assert handle.result().reply == "We have refunded 10 on order 7."
