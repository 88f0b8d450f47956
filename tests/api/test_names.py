"""Generated clients carry these names. `python -m tests.api.test_names` pins those of today."""

import os
from pathlib import Path

import django

PINNED = Path(__file__).with_name("names.txt")


def names():
    from thena_django.api.ninja_api import api

    document, found = api.get_openapi_schema(path_prefix="/"), set()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            name = operation["operationId"]
            found.add(f"{name} is {method.upper()} {path}")
            found.update(f"{name} takes {each['name']}" for each in operation["parameters"])
    for name, schema in document["components"]["schemas"].items():
        found.update(f"{name}.{field}" for field in schema.get("properties") or schema["enum"])
    return found


def test_no_name_is_lost_and_each_new_one_is_pinned():
    assert names() == set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
    django.setup()
    PINNED.write_text("\n".join(sorted(names())) + "\n")
