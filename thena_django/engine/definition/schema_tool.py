"""`schema_tool`: a tool whose parameters are given as a JSON Schema."""

import inspect
import json
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..errors import DefinitionError, InvalidArguments, ToolError
from ..state.context import Context
from .approval import NeedsApproval
from .signature import bound_names, is_context, open_parameters
from .tool import Tool

if TYPE_CHECKING:
    from .schema_arguments import SchemaArguments


class SchemaTool(Tool[..., Any]):
    """Its function gets the arguments by name. The model cannot give those that are `hidden`."""

    def __init__(
        self,
        function: Callable[..., Any],
        schema: Mapping[str, Any],
        *,
        hidden: Collection[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(function, **options)
        self._schema, self._hidden = schema, frozenset(hidden)

    @property
    def full_schema(self) -> dict[str, Any]:
        return self._arguments.schema

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._arguments.validate(arguments)

    def bind(self, arguments: dict[str, Any], ctx: Context) -> dict[str, Any]:
        try:
            return self.validate(arguments) | dict.fromkeys(self._context_names, ctx)
        except InvalidArguments as error:
            raise ToolError(error) from None

    def _shown_schema(self) -> dict[str, Any]:
        return json.loads(json.dumps(self._arguments.shown))  # type: ignore[no-any-return]

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return open_parameters(self.name, self.function)

    @cached_property
    def _context_names(self) -> list[str]:
        return [name for name, each in self._parameters.items() if is_context(each.annotation)]

    @cached_property
    def _arguments(self) -> "SchemaArguments":
        reserved = self._hidden.union(bound_names(self.function), self._context_names)
        if nested := sorted(self._hidden & self._read(reserved).nested_names):
            raise DefinitionError(
                f"The tool {self.name!r} takes {nested[0]!r} inside an argument, where it cannot "
                "be hidden from the model."
            )
        given = self._read(reserved).shown["properties"]
        kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        named = {name: each for name, each in self._parameters.items() if each.kind in kinds}
        takes_any = any(each.kind is each.VAR_KEYWORD for each in self._parameters.values())
        if not takes_any and (untaken := [name for name in given if name not in named]):
            raise DefinitionError(
                f"The function of the tool {self.name!r} does not take {untaken[0]!r}.",
                "Add that parameter, or **arguments.",
            )
        # A default may be how the site bound a value, as in `lambda key=key, **arguments: ...`.
        own = named.keys() - given.keys() - reserved
        if unfilled := sorted(n for n in own if named[n].default is inspect.Parameter.empty):
            raise DefinitionError(
                f"The schema of the tool {self.name!r} lacks its function's {unfilled[0]!r}.",
                "Add it to the schema, bind it with partial(), or annotate it as Context.",
            )
        return self._read(reserved | own)

    def _read(self, reserved: frozenset[str]) -> "SchemaArguments":
        from .schema_arguments import BadSchema, read_schema

        try:
            return read_schema(json.dumps(self._schema, allow_nan=False), reserved)
        except BadSchema as error:
            problem = str(error)
        except (TypeError, ValueError, RecursionError) as error:
            problem = f"is not JSON: {error}"
        raise DefinitionError(
            f"The schema of the tool {self.name!r} {problem}.",
            'Give a JSON Schema such as {"type": "object", "properties": {...}}.',
        )


def declared_names(schema: Mapping[str, Any]) -> Collection[str]:
    """The arguments of a schema. A bad one has none, and no tool can be made from it."""
    from .schema_arguments import BadSchema, read_schema

    try:
        return read_schema(json.dumps(schema), frozenset()).shown["properties"].keys()  # type: ignore[no-any-return]
    except BadSchema:
        return ()


def schema_tool(
    function: Callable[..., Any],
    schema: Mapping[str, Any],
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    idempotent: bool = False,
    read_only: bool = False,
    needs_approval: NeedsApproval = False,
) -> Tool[..., Any]:
    """Make a tool from a JSON Schema and a function, which gets valid arguments by name.

    The options are those of `@tool`. What a `partial` binds is taken out of the schema.
    """
    return SchemaTool(
        function,
        schema,
        name=name,
        description=description,
        timeout=timeout,
        idempotent=idempotent,
        read_only=read_only,
        needs_approval=needs_approval,
    )
