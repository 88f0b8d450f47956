"""Lists the public surface. `python -m tests.release.surface` rewrites the pinned list."""

import dataclasses
import inspect
import os
import typing
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import django
from django.apps import apps
from django.core.management import get_commands, load_command_class
from django.core.management.base import BaseCommand
from pydantic import BaseModel

PINNED = Path(__file__).with_name("surface.txt")
MODULES = [
    "thena_django",
    "thena_django.admin",
    "thena_django.evals",
    "thena_django.mcp",
    "thena_django.memory",
    "thena_django.messaging",
    "thena_django.messaging.testing",
    "thena_django.models",
    "thena_django.orm",
    "thena_django.prompts",
    "thena_django.providers",
    "thena_django.providers.transcription",
    "thena_django.routing",
    "thena_django.testing",
]


#: The engine calls these on classes that users hold. They have no underscore, but are not theirs.
INTERNAL = {"trigger", "watch", "bind", "as_json", "limits", "lock", "dispatch", "run_wake"}
INTERNAL |= {"full_schema"}
#: What the manual and the demo use on models and their managers, beside the columns.
MODEL_MEMBERS = {
    "Conversation": ["is_held", "objects.waiting"],
    "InboundMessage": ["objects.with_problem"],
    "Message": ["objects.for_contact", "objects.in_order"],
    "OutboundMessage": ["objects.with_problem"],
    "Run": ["is_finished", "EndCause.HELD", "EndCause.INTERRUPTED", "EndCause.TAKEN_OVER"],
}


def exports():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def surface():
    lines = [line for name, value in exports() for line in _describe(name, value)]
    return sorted({*lines, *_settings(), *_routes(), *_commands(), *_permissions()})


def _describe(name, value):
    if inspect.isfunction(value):
        yield _signature(name, value)
    elif not isinstance(value, type) or name.startswith("thena_django.admin"):
        yield name
    elif issubclass(value, django.db.models.Model):
        yield from (f"{name}.{field.name}" for field in value._meta.concrete_fields)
        for member in MODEL_MEMBERS.get(value.__name__, ()):
            attrgetter(member)(value)
            yield f"{name}.{member}"
    else:
        yield f"class {name}({', '.join(base.__name__ for base in value.__bases__)})"
        for member, found in vars(value).items():
            if member in INTERNAL or (member == "__init__" and _is_never_built(value)):
                continue
            if inspect.isfunction(found) and (member == "__init__" or member[0] != "_"):
                yield _signature(f"{name}.{member}", found)
            elif member[0] != "_" and not dataclasses.is_dataclass(value):
                yield f"{name}.{member}"


def _is_never_built(cls):
    return cls.__name__ in ("AbortSignal", "Context", "RunConsumer", "State", "TextSink")


def _signature(name, function):
    """Names, kinds and plain defaults: annotations are spelt differently by each Python."""
    parameters = []
    for each in inspect.signature(function).parameters.values():
        if typing.get_origin(each.annotation) is typing.Unpack:
            keys = typing.get_args(each.annotation)[0].__annotations__
            parameters += [inspect.Parameter(key, each.KEYWORD_ONLY, default=None) for key in keys]
            continue
        is_plain = each.default is each.empty or isinstance(each.default, str | int | float | None)
        default = each.default if is_plain else ...
        parameters.append(each.replace(annotation=each.empty, default=default))
    prefix = "async " if inspect.iscoroutinefunction(function) else ""
    return f"{prefix}{name}{inspect.Signature(parameters)}"


def _settings(section=None, path="THENA"):
    from thena_django.conf import Settings

    for key, field in (section or Settings).model_fields.items():
        yield f"{path}.{key}"
        for inner in (field.annotation, *typing.get_args(field.annotation)):
            if (
                inspect.isclass(inner)
                and not typing.get_args(inner)
                and issubclass(inner, BaseModel)
            ):
                yield from _settings(inner, f"{path}.{key}")


def _routes():
    from thena_django.api.ninja_api import api

    for path, methods in api.get_openapi_schema(path_prefix="/api/v1/")["paths"].items():
        yield from (f"route {path} {method.upper()}" for method in methods)


def _commands():
    common = set(BaseCommand().create_parser("", "")._option_string_actions) | {"--skip-checks"}
    for name, app in get_commands().items():
        if app == "thena_django":
            parser = load_command_class(app, name).create_parser("", name)
            yield f"command {name}"
            yield from (f"command {name} {o}" for o in set(parser._option_string_actions) - common)


def _permissions():
    for model in apps.get_app_config("thena_django").get_models():
        usual = [f"{verb}_{model._meta.model_name}" for verb in model._meta.default_permissions]
        yield from (f"permission {each}" for each in [*usual, *dict(model._meta.permissions)])


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
    django.setup()
    PINNED.write_text("\n".join(surface()) + "\n")
