from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User

from thena_django.models import ApiKey

from .helpers import ADMIN, confirm, make_user, text_of

KEYS = f"{ADMIN}/apikey"


def test_a_key_is_shown_once_and_can_be_revoked(desk):
    backend = make_user("backend", is_staff=False)
    made = desk.post(f"{KEYS}/add/", {"name": "Booking site", "user": "backend"})
    secret = made.context["secret"]
    row = ApiKey.objects.find(secret)
    assert row.user == backend
    assert secret.encode() in made.content and "no-store" in made["Cache-Control"]
    later = [desk.get(url).content.decode() for url in (f"{KEYS}/", f"{KEYS}/{row.pk}/change/")]
    kept = [desk.cookies, dict(desk.session), list(LogEntry.objects.values())]
    assert secret not in str([*later, *kept])

    assert f"{KEYS}/{row.pk}/revoke/" in later[0]
    assert "Revoke 1 API key?" in text_of(desk.get(f"{KEYS}/{row.pk}/revoke/"))
    assert "Revoked." in text_of(confirm(desk, "apikey", "revoke", [row]))
    assert ApiKey.objects.find(secret) is None


def test_a_key_for_someone_else_takes_the_right_to_change_users(client, boss):
    clerk = make_user("clerk", "add_apikey")
    client.force_login(clerk)
    client.post(f"{KEYS}/add/", {"name": "Mine", "user": "boss"})
    assert ApiKey.objects.get().user == clerk


def test_the_user_must_exist_and_be_active(desk):
    make_user("left", is_active=False)
    for name, problem in [("nobody", "No user has that username."), ("left", "is inactive")]:
        assert problem in text_of(desk.post(f"{KEYS}/add/", {"name": "x", "user": name}))
    assert not ApiKey.objects.exists()


def test_a_user_who_has_keys_can_be_deleted(desk):
    user = make_user("backend")
    ApiKey.objects.issue(user)
    desk.post(f"/admin/auth/user/{user.pk}/delete/", {"post": "yes"})
    assert not User.objects.filter(pk=user.pk).exists()
