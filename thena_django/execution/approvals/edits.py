"""Checks the arguments that staff give a call. It runs the site's validators."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from ...engine.definition.approval import ApprovalPolicy
from ...engine.definition.registry import registry
from ...engine.definition.schema_tool import SchemaTool
from ...engine.definition.tool import Tool
from ...engine.definition.workflow import name_of
from ...engine.errors import ContextUnavailable, InvalidArguments, InvalidInput, ToolError
from ...engine.support.secrets import MASK
from ...engine.support.values import to_json
from ...models import Approval
from ..host import get_run_scope
from ..intake.request import read_json


def find_tool(approval: Approval) -> Tool[..., Any] | None:
    """Return the tool that a request is about, or None if this process cannot tell which it is."""
    if stored := approval.tool_schema:
        schema, policy = (
            json.loads(stored["parameters"]),
            ApprovalPolicy(editable=stored["editable"]),
        )
        # It only checks arguments. The run checks them again with the tool itself.
        return SchemaTool(lambda **_: None, schema, name=approval.tool, needs_approval=policy)
    if (registration := registry.get(approval.run.workflow)) is None:
        return None
    # The first release's requests name no agent.
    agents = [a for a in registration.outline.agents if approval.agent in ("", name_of(a))]
    tools = (each for agent in agents for each in agent.tools if isinstance(each, Tool))
    found = {each for each in tools if each.name == approval.tool}
    return found.pop() if len(found) == 1 else None


def editable_names(tool: Tool[..., Any]) -> list[str]:
    policy = tool.approval_policy
    return [
        name for name in tool.spec.parameters["properties"] if not policy or policy.may_edit(name)
    ]


def edited_arguments(approval: Approval, changes: object) -> dict[str, Any] | None:
    """Return the call's arguments with `changes` in place, or None if they change nothing."""
    given = _unmasked(_as_json(changes), approval.arguments)
    if not (changed := approval.differences(given)):
        return None
    if (tool := find_tool(approval)) is None:
        raise InvalidInput(
            f"The arguments cannot be checked: this process cannot find the tool {approval.tool!r} "
            f"in the workflow {approval.run.workflow!r}."
        )
    fixed = set(tool.spec.parameters["properties"]).difference(editable_names(tool))
    if refused := sorted(fixed.intersection(changed)):
        raise InvalidArguments([((name,), "This argument cannot be edited") for name in refused])
    arguments: dict[str, Any] = approval.arguments | changed
    try:
        # A validator that needs the run itself has its say there, before the call is made.
        with approval.run.ambient(), get_run_scope()(), suppress(ContextUnavailable):
            tool.validate(arguments)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)
        raise InvalidArguments([(each["loc"], each["msg"]) for each in problems]) from None
    except ToolError as error:
        raise InvalidArguments([((), str(error))]) from None
    return arguments


def _as_json(changes: object) -> dict[str, Any]:
    if not isinstance(changes, Mapping):
        raise InvalidInput(f"arguments must be a dict, not {type(changes).__name__}.")
    plain: dict[str, Any] = read_json(to_json(changes), "arguments")  # A Decimal or a date is fine.
    return plain


def _unmasked(given: Any, original: Any) -> Any:
    """Put back the secrets that staff were shown as a mask, and sent back so."""
    if isinstance(given, dict) and isinstance(original, dict):
        return {
            name: original[name]
            if value == MASK and name in original
            else _unmasked(value, original.get(name))
            for name, value in given.items()
        }
    if isinstance(given, list) and isinstance(original, list) and len(given) == len(original):
        return list(map(_unmasked, given, original))
    return given
