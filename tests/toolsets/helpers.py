from tests.engine.helpers import results
from thena_django import Agent, register, run
from thena_django.engine.definition.registry import registry
from thena_django.models import Step


def desk(*tools, **attributes):
    registry.pop("desk", None)
    return register("desk")(type("Desk", (Agent,), {"tools": tools, **attributes}))


def answers_to(model, *calls, **options):
    """Run "desk" with one turn of calls, and return what the model then read of them."""
    model.script(*([list(calls)] if calls else []), "Done.")
    assert run("desk", "Oi", **options).reply == "Done."
    return results(model.requests[-1])


def offered(model):
    return {each.name: each for each in model.requests[-1].tools}


def last_step(kind):
    return Step.objects.filter(kind=kind).latest("pk")
