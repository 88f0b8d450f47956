"""`@tool`: a function that a model may call."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import cached_property, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, overload

import docstring_parser
from pydantic import ValidationError

from ..errors import DefinitionError, ToolError
from ..provider import ToolSpec
from ..state.context import Context
from ..support.values import describe_invalid
from .approval import ApprovalPolicy, NeedsApproval, policy_of
from .signature import Signature, described_by, read_signature, validate_arguments

P = ParamSpec("P")
R = TypeVar("R")

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Tool(Generic[P, R]):
    """A function with what a model needs to call it. It stays callable as it was."""

    #: Its results can be cited, so its agent is told how before the first one comes.
    _is_citable = False

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: float | None = None,
        idempotent: bool = False,
        read_only: bool = False,
        needs_approval: NeedsApproval = False,
    ) -> None:
        if not callable(function):
            raise DefinitionError(
                f"@tool got {function!r}, which is not a function.",
                "Pass options by name, as in @tool(name=...).",
            )
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise DefinitionError(f"A tool's timeout is {timeout!r}.", "Give seconds, above 0.")
        update_wrapper(self, function, updated=())
        self.function = function
        named = described_by(function, "__name__")
        self.name: str = name or str(getattr(named, "__name__", type(named).__name__))
        self.description = description
        self.timeout = timeout
        self.idempotent = idempotent
        self.read_only = read_only
        self.needs_approval = needs_approval

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @cached_property
    def spec(self) -> ToolSpec:
        """The tool as the model sees it. Built on first use, so that a system check can report."""
        if not _VALID_NAME.fullmatch(self.name):
            raise DefinitionError(
                f"{self.name!r} cannot be a tool's name.",
                "Use at most 64 ASCII letters, digits, '_' and '-', with @tool(name=...).",
            )
        text = inspect.getdoc(described_by(self.function, "__doc__"))
        docstring = docstring_parser.parse(text or "")
        parameters = self._shown_schema()
        for documented in docstring.params:
            if documented.description and documented.arg_name in parameters["properties"]:
                described = parameters["properties"][documented.arg_name]
                described.setdefault("description", documented.description)
        description = self.description or (docstring.description or "").strip()
        return ToolSpec(self.name, description, parameters)

    @property
    def full_schema(self) -> dict[str, Any]:
        """The JSON Schema that arguments must meet. The model may be shown a looser one."""
        return self.spec.parameters

    @property
    def approval_policy(self) -> ApprovalPolicy | None:
        return policy_of(self.needs_approval)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the function takes them. Raises pydantic's ValidationError."""
        parsed = validate_arguments(self._signature.model, arguments)
        return {name: getattr(parsed, field) for field, name in self._signature.names.items()}

    def bind(self, arguments: dict[str, Any], ctx: Context) -> dict[str, Any]:
        """The function's keyword arguments, or a ToolError that tells the model what to mend."""
        try:
            values = self.validate(arguments)
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {describe_invalid(error)}") from None
        return values | dict.fromkeys(self._context_names, ctx)

    def _shown_schema(self) -> dict[str, Any]:
        return self._signature.schema

    @cached_property
    def _context_names(self) -> Sequence[str]:
        return self._signature.context_names

    @cached_property
    def _signature(self) -> Signature:
        return read_signature(self.name, self.function)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    idempotent: bool = False,
    read_only: bool = False,
    needs_approval: NeedsApproval = False,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function, sync or async, into a tool. Its signature and docstring are the schema.

    `timeout` is in seconds. An `idempotent` tool runs again if a crash caught it mid-way.
    `needs_approval` pauses the run until someone decides; it may be a function of (ctx, call),
    or an ApprovalPolicy. A `read_only` tool changes nothing, so a replay may be allowed to run it.
    """
    if function is None:
        return lambda function: Tool(function, **options)
    return Tool(function, **options)
