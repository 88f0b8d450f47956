"""The payment recipe, as the docs have it."""

import re

import pytest

from tests.execution.helpers import said
from tests.support.processes import ROOT
from thena_django import start
from thena_django.testing import run_queued, scripted


@pytest.mark.django_db
@pytest.mark.parametrize(("pays", "told"), [(True, "on its way"), (False, "is cancelled")])
def test_payment_recipe(pays, told):
    page = (ROOT / "docs/how-to/waits.md").read_text()
    code = re.search(r"## Waiting for a payment.*?```python\n(.*?)```", page, re.DOTALL)[1]
    exec(code, recipe := {"__name__": __name__})
    with scripted("Pay here", "Done") as model:
        handle = start("checkout", "Link", session_id="s", data={"order": 7}, from_site=True)
        run_queued()
        for _ in range(2 * pays):
            recipe["on_payment"](7, "s", "pay_1")
        run_queued(include_scheduled=True)
    assert told in said(model.requests[1])[-1][1]
    assert handle.result().reply == "Done"
