"""Gives the OpenAPI document's schemas the names that generated clients will carry."""

import json
import re
from typing import Any

_REFERENCE = re.compile(r'"#/components/schemas/(\w+)"')
#: Applied in turn.
_RENAMES = [
    (r"^Page_(\w+)Out_$", r"\1Page"),
    (r"Out$", ""),
    (r"In$", "Input"),
    (r"^Status$", "RunStatus"),
]


def with_public_names(document: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(document)
    used = set(_REFERENCE.findall(text))  # Ninja also lists the classes that group a query.
    renamed: dict[str, Any] = json.loads(
        _REFERENCE.sub(lambda found: f'"#/components/schemas/{_public(found[1])}"', text)
    )
    schemas = renamed["components"]["schemas"]
    renamed["components"]["schemas"] = {
        _public(name): schemas[name] | {"title": _public(name)}
        for name in sorted(used, key=_public)
    }
    return renamed


def _public(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name
