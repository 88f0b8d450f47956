import inspect
import subprocess
import sys
from pathlib import Path

import thena_django

from .surface import PINNED, exports, surface


def test_the_public_surface_is_as_pinned():
    """A line may be added, or gain an optional argument. One that goes breaks someone's program."""
    assert surface() == PINNED.read_text().splitlines()


def test_every_export_of_the_root_is_documented():
    described = {name: inspect.isfunction(v) or inspect.isclass(v) for name, v in exports()}
    bare = [
        name
        for name in thena_django.__all__
        if described[f"thena_django.{name}"]
        and (getattr(thena_django, name).__doc__ or f"{name}(").startswith(f"{name}(")
    ]
    assert bare == []


def test_no_export_is_also_a_modules_name():
    modules = {path.stem for path in Path(thena_django.__file__).parent.iterdir()}
    assert modules.isdisjoint(thena_django.__all__)


def test_settings_and_asgi_modules_can_import_it_before_django_is_set_up():
    code = (
        "import sys, thena_django.mcp, thena_django.orm;"
        "import thena_django.routing, thena_django.testing;"
        "thena_django.Agent; thena_django.mcp.MCPServer(command=['server']);"
        "assert not {'mcp', 'jsonschema'} & sys.modules.keys()"  # They are slow to import.
    )
    subprocess.run([sys.executable, "-c", code], env={}, check=True, cwd=PINNED.parents[2])
