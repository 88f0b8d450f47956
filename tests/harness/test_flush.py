import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.test import TransactionTestCase

from thena_django import run
from thena_django.testing import scripted

pytestmark = pytest.mark.django_db(transaction=True)


def flush():
    TransactionTestCase()._fixture_teardown()


def tables_with_rows():
    models = apps.get_models(include_auto_created=True)
    return {model._meta.label for model in models if model._base_manager.exists()}


def test_only_what_migrate_made_is_left(admin_user):
    admin_user.user_permissions.add(Permission.objects.first())
    with scripted("Hello"):
        run("api.chat", "Hi", session_id="s", user=admin_user)
    flush()
    assert tables_with_rows() == {"auth.Permission", "contenttypes.ContentType"}


def test_a_changed_permission_is_put_back():
    Permission.objects.filter(codename="view_run").update(codename="peek")
    flush()
    assert Permission.objects.filter(codename__in=["view_run", "peek"]).get().codename == "view_run"
