import uuid

import pytest

from .helpers import ADMIN, listed, waiting

MODELS = ["run", "approval", "conversation", "message", "memoryentry", "worker", "apikey"]
MODELS += ["inboundmessage", "outboundmessage", "replay", "evalcase"]


@pytest.mark.parametrize("model", MODELS)
def test_a_bad_id_is_not_found(desk, model):
    for bad in ("nope", "%00", "-1", "9" * 40, uuid.uuid4(), "%F0%9F%92%A5", "a/b"):
        assert desk.get(f"{ADMIN}/{model}/{bad}/change/").status_code == 404, bad


@pytest.mark.parametrize("model", MODELS)
def test_a_bad_query_is_no_server_error(desk, model):
    waiting(session_id="s1")
    url = f"{ADMIN}/{model}/"
    for query in ("q=%00", "status=%00", "nothing=1", "status__regex=(", "role__regex=(", "%00=1"):
        assert desk.get(f"{url}?{query}").status_code == 400, query
    for query in ("p=-1", "p=²", f"p={'9' * 5000}", "o=99.-1.x", "all=1", "_popup=1", "e=1"):
        assert desk.get(f"{url}?{query}", follow=True).status_code == 200, query
    for query in ("period=never", "conversation=x", f"conversation={'9' * 40}", "run=x"):
        assert desk.get(f"{url}?{query}", follow=True).status_code in (200, 400), query
    for term in ("é" * 100_000, "zq " * 3000, "9" * 300, "\\ ( [ * '", "\ufdfa" * 400, "\u0301"):
        assert listed(desk.get(url, {"q": term})) == [], term[:9]


@pytest.mark.parametrize("model", ["run", "approval", "conversation", "memoryentry", "apikey"])
def test_a_selection_of_things_that_are_not_ids_is_refused(desk, model):
    for bad in ("nope", "\x00", "9" * 40, ""):
        form = {"action": "delete_selected", "index": 0, "_selected_action": bad}
        assert desk.post(f"{ADMIN}/{model}/", form).status_code == 400, bad


def test_an_unknown_period_is_refused(desk):
    assert desk.get(f"{ADMIN}/dashboard/?period=never").status_code == 400
