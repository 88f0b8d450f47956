from tests.api.helpers import refusal


def test_a_user_rates_their_run_and_takes_it_back(ana):
    route = f"runs/{ana.start()['id']}/rating"
    assert refusal(ana.get(route)) == (404, "not_found")
    assert ana.post(route, {"value": "down", "comment": "Slow"}).status_code == 200
    assert refusal(ana.post(route, {"value": "meh"})) == (422, "invalid_input")
    assert refusal(ana.post(route, {"value": "up", "comment": "x" * 2001}))[0] == 422
    stored = ana.get(route).json()
    assert (stored["value"], stored["comment"]) == ("down", "Slow")
    assert ana.send("DELETE", route).status_code == 204
    assert ana.get(route).status_code == 404
