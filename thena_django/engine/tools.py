"""`@tool`: a function that a model may call."""

import inspect
import json
import re
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, update_wrapper
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, overload

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from .annotations import readable_by_pydantic
from .chat import ToolSpec
from .context import Context
from .errors import DefinitionError, ToolError
from .messages import ToolCall
from .values import describe_invalid

P = ParamSpec("P")
R = TypeVar("R")
NeedsApproval = bool | Callable[[Context, ToolCall], Any]

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Tool(Generic[P, R]):
    """A function with what a model needs to call it. It stays callable as it was."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: float | None = None,
        idempotent: bool = False,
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
        self.name: str = name or str(getattr(function, "__name__", type(function).__name__))
        self.description = description
        self.timeout = timeout
        self.idempotent = idempotent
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
        docstring = docstring_parser.parse(inspect.getdoc(self.function) or "")
        parameters = self._signature.schema
        for documented in docstring.params:
            if documented.description and documented.arg_name in parameters["properties"]:
                described = parameters["properties"][documented.arg_name]
                described.setdefault("description", documented.description)
        description = self.description or (docstring.description or "").strip()
        return ToolSpec(self.name, description, parameters)

    def bind(self, arguments: dict[str, Any], ctx: Context) -> dict[str, Any]:
        """The function's keyword arguments, or a ToolError that tells the model what to mend."""
        signature = self._signature
        try:
            parsed = signature.model.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {describe_invalid(error)}") from None
        values = {name: getattr(parsed, field) for field, name in signature.names.items()}
        return values | dict.fromkeys(signature.context_names, ctx)

    @cached_property
    def _signature(self) -> "_Signature":
        return _read_signature(self.name, self.function)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    idempotent: bool = False,
    needs_approval: NeedsApproval = False,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function, sync or async, into a tool. Its signature and docstring are the schema.

    `timeout` is in seconds. An `idempotent` tool runs again if a crash caught it mid-way.
    `needs_approval` pauses the run until someone decides; it may be a function of (ctx, call).
    """
    if function is None:
        return lambda function: Tool(function, **options)
    return Tool(function, **options)


@dataclass(frozen=True)
class _Signature:
    model: type[BaseModel]
    schema: dict[str, Any]
    #: Parameter names by model field. Fields are numbered, as pydantic reserves names like `json`.
    names: dict[str, str]
    context_names: list[str]


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _read_signature(tool_name: str, function: Callable[..., Any]) -> _Signature:
    fields: dict[str, Any] = {}
    names, context_names = {}, []
    for name, (annotation, default) in _typed_parameters(tool_name, function).items():
        if _is_context(annotation):
            context_names.append(name)
            continue
        names[field := f"field_{len(fields)}"] = name
        fields[field] = (Annotated[readable_by_pydantic(annotation), Field(alias=name)], default)
    try:
        # A misspelt optional argument must not be dropped in silence.
        model = create_model(tool_name, __config__=ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
    except PydanticUserError as error:
        raise DefinitionError(
            f"The tool {tool_name!r} has a parameter that JSON cannot express: "
            f"{error.message.split('. ')[0]}.",
            "Take an id or plain values, and look the object up inside the tool.",
        ) from None
    del schema["title"]
    return _Signature(model, schema, names, context_names)


def _typed_parameters(tool_name: str, function: Callable[..., Any]) -> dict[str, tuple[Any, Any]]:
    try:
        parameters = inspect.signature(function, eval_str=True).parameters
    except NameError as error:
        raise DefinitionError(
            f"An annotation of the tool {tool_name!r} cannot be resolved: {error}.",
            "Import the name at the top of the module, outside `if TYPE_CHECKING`.",
        ) from None
    for name, parameter in parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise DefinitionError(
                f"The parameter {name!r} of the tool {tool_name!r} cannot be passed by name.",
                "Replace *args, **kwargs and positional-only parameters with named ones.",
            )
        if parameter.annotation is parameter.empty:
            raise DefinitionError(
                f"The parameter {name!r} of the tool {tool_name!r} has no type.",
                f"Annotate it, as in `{name}: {'Context' if name == 'ctx' else 'str'}`.",
            )
    return {
        name: (p.annotation, ... if p.default is p.empty else p.default)
        for name, p in parameters.items()
    }


def _is_context(annotation: Any) -> bool:
    """Whether this is `Context` or `Context[...]`, perhaps optional or annotated."""
    candidates = (annotation, *typing.get_args(annotation))
    return any((typing.get_origin(each) or each) is Context for each in candidates)
