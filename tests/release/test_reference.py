"""The tables of docs/reference name all that the product has."""

import re

import pytest

from tests.support.processes import ROOT
from thena_django.api.urls import urlpatterns
from thena_django.conf import Settings

from .surface import surface


def page(name):
    return (ROOT / f"docs/reference/{name}.md").read_text()


def left_out(names, text):
    return sorted({name for name in names if f"`{name}`" not in text})


def test_every_setting_has_a_row():
    assert (
        left_out(Settings.model_fields, "".join(re.findall(r"(?m)^\|[^|]*", page("settings"))))
        == []
    )


def test_the_defaults_are_the_real_ones():
    rows = re.findall(r"(?m)^\| `(\w+)` \| `([^`]*)` \|", page("settings"))
    assert dict(rows) == {
        key: repr(Settings.model_fields[key].default).replace("'", '"') for key, _ in rows
    }


@pytest.mark.parametrize("kind", ["command", "permission"])
def test_every_one_is_named(kind):
    names = [line.split()[1] for line in surface() if line.startswith(f"{kind} ")]
    assert names
    assert left_out(names, page(f"{kind}s")) == []


def test_every_route_is_named():
    assert left_out([each.name for each in urlpatterns if each.name], page("api")) == []
