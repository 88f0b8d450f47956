import pytest
from django.core.management import CommandError

from tests.api.helpers import ROOT, make_user
from thena_django.models import ApiKey


def test_key_is_the_last_line_and_works_until_it_is_revoked(manage, client):
    make_user("backend")
    key = manage("thena_apikey", "backend", "--name", "billing").splitlines()[-1]
    headers, row = {"Authorization": f"Bearer {key}"}, ApiKey.objects.get()
    assert client.get(ROOT + "runs", headers=headers).status_code == 200
    listed = manage("thena_apikey", "backend", "--list")
    assert "billing" in listed
    assert key not in listed + str(vars(row))

    assert manage("thena_apikey", "backend", "--revoke", row.pk) == f"Revoked key {row.pk}.\n"
    assert "revoked before" in manage("thena_apikey", "backend", "--revoke", row.pk)
    assert client.get(ROOT + "runs", headers=headers).status_code == 401


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nobody"], "No user has the username 'nobody'"),
        (["gone"], "inactive"),
        (["backend", "--name", "x" * 101], "at most 100"),
        (["backend", "--revoke", "7"], "has no key 7"),
    ],
)
def test_bad_arguments_name_the_cause(manage, arguments, cause):
    make_user("backend")
    make_user("gone", is_active=False)
    with pytest.raises(CommandError, match=cause):
        manage("thena_apikey", *arguments)
    assert not ApiKey.objects.exists()
