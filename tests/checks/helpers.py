import re

from django.core import checks

from thena_django import (
    Agent,
    Workflow,
)

LOCAL = {"model": "small", "base_url": "http://127.0.0.1:1/v1"}


def found():
    """Each message as `manage.py check` words it, on one line."""
    messages = checks.run_checks(tags=["thena_django"])
    ours = [each for each in messages if re.fullmatch(r"thena_django\.[EW]0\d\d", each.id)]
    assert all(each.is_serious() == (".E" in each.id) for each in ours)
    return sorted(f"{each.id[-4:]} {each.msg} | {each.hint}" for each in ours)


def agent(**attributes):
    return type("Desk", (Agent,), {"__module__": "clinic.agents", **attributes})


def flow(*steps, **attributes):
    return type("Flow", (Workflow,), {"steps": steps, **attributes})


def ids_of(cases):
    return [message[:4] for _, message in cases]
