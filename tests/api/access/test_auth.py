import pytest
from django.test import Client

from tests.api.helpers import HELLO, ROOT, refusal
from thena_django.models import ApiKey, Run


def test_session_needs_its_csrf_token_and_a_key_does_not(ana):
    browser = Client(enforce_csrf_checks=True)

    def post(**headers):
        return browser.post(ROOT + "runs", HELLO, "application/json", headers=headers)

    assert refusal(post()) == (401, "unauthenticated")
    assert post(**ana.headers).status_code == 202
    browser.force_login(ana.user)
    assert refusal(post()) == (403, "csrf_failed")
    browser.get(ROOT + "docs")
    token = {"X-CSRFToken": browser.cookies["csrftoken"].value}
    assert refusal(post(**token, Origin="https://elsewhere.example")) == (403, "csrf_failed")
    assert post(**token).status_code == 202
    assert Run.objects.count() == 2


@pytest.mark.parametrize("header", ["Bearer", "Bearer thena_wrong", "Bearer \xff\x00"])
def test_bad_key_is_refused_even_beside_a_good_session(ana, client, header):
    client.force_login(ana.user)
    response = client.get(ROOT + "runs", headers={"Authorization": header})
    assert (refusal(response), response["WWW-Authenticate"]) == ((401, "unauthenticated"), "Bearer")


def test_key_of_an_inactive_user_is_refused(ana):
    ana.user.is_active = False
    ana.user.save()
    assert refusal(ana.get("runs")) == (401, "unauthenticated")


def test_use_of_a_key_is_noted_but_not_at_every_request(ana):
    ana.get("runs")
    first = ApiKey.objects.get().last_used_at
    ana.get("runs")
    assert ApiKey.objects.get().last_used_at == first is not None
