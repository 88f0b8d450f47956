"""Reads a tool's parameters into a pydantic model and a JSON Schema."""

import inspect
import json
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails, SchemaError

from ..errors import DefinitionError
from ..state.context import Context
from ..support.json_schema import without_look_around
from ..support.pydantic_types import readable_by_pydantic
from ..support.values import to_json

#: How many times over a value may have been encoded. Each costs one more validation.
MAX_ENCODINGS = 5


@dataclass(frozen=True)
class Signature:
    model: type[BaseModel]
    schema: dict[str, Any]
    #: Parameter names by model field. Fields are numbered, as pydantic reserves names like `json`.
    names: dict[str, str]
    context_names: list[str]


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def read_signature(tool_name: str, function: Callable[..., Any]) -> Signature:
    fields: dict[str, Any] = {}
    names, context_names = {}, []
    for name, (annotation, default) in _typed_parameters(tool_name, function).items():
        if is_context(annotation):
            context_names.append(name)
            continue
        names[field := f"field_{len(fields)}"] = name
        fields[field] = (Annotated[readable_by_pydantic(annotation), Field(alias=name)], default)
    try:
        model = _create_model(tool_name, fields)
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
    except PydanticUserError as error:
        raise DefinitionError(
            f"The tool {tool_name!r} has a parameter that JSON cannot express: "
            f"{error.message.split('. ')[0]}.",
            "Take an id or plain values, and look the object up inside the tool.",
        ) from None
    del schema["title"]
    return Signature(model, without_look_around(schema), names, context_names)


def described_by(function: Callable[..., Any], attribute: str) -> Callable[..., Any]:
    """The function whose name or docstring a tool takes: for a partial, the one inside it."""
    while isinstance(function, partial) and attribute not in vars(function):
        function = function.func
    return function


def _create_model(name: str, fields: dict[str, Any]) -> type[BaseModel]:
    # A misspelt optional argument must not be dropped in silence.
    config = ConfigDict(extra="forbid")
    try:
        return create_model(name, __config__=config, **fields)
    except SchemaError:
        # Pydantic's own engine has no look-around. It comes first because it runs in linear time.
        config["regex_engine"] = "python-re"
        return create_model(name, __config__=config, **fields)


def open_parameters(tool_name: str, function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters that no partial has bound. To `inspect`, a bound keyword is a default."""
    function, positional, bound = _unbound(function)
    try:
        signature = inspect.signature(
            partial(function, *positional) if positional else function, eval_str=True
        )
    except NameError as error:
        raise DefinitionError(
            f"An annotation of the tool {tool_name!r} cannot be resolved: {error}.",
            "Import the name at the top of the module, outside `if TYPE_CHECKING`.",
        ) from None
    return {name: each for name, each in signature.parameters.items() if name not in bound}


def bound_names(function: Callable[..., Any]) -> set[str]:
    """The parameters that a partial has bound, by name or by place."""
    function, positional, bound = _unbound(function)
    parameters = list(inspect.signature(function).parameters.values())[: len(positional)]
    return bound | {each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD}


def _unbound(function: Callable[..., Any]) -> tuple[Callable[..., Any], tuple[Any, ...], set[str]]:
    """The function inside any partials, what they bind by place, and the names that they bind."""
    positional: tuple[Any, ...] = ()
    bound: set[str] = set()
    while isinstance(function := inspect.unwrap(function, stop=_is_bound), partial):
        positional = function.args + positional
        bound |= function.keywords.keys()
        function = function.func
    return function, positional, bound


def _is_bound(function: Callable[..., Any]) -> bool:
    """Whether this has a signature of its own, which differs from that of what it wraps."""
    return (
        isinstance(function, partial)
        or inspect.ismethod(function)
        or hasattr(function, "__signature__")
    )


def _typed_parameters(tool_name: str, function: Callable[..., Any]) -> dict[str, tuple[Any, Any]]:
    parameters = open_parameters(tool_name, function)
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


def is_context(annotation: Any) -> bool:
    """Whether this is `Context` or `Context[...]`, perhaps optional or annotated."""
    candidates = (annotation, *typing.get_args(annotation))
    return any((typing.get_origin(each) or each) is Context for each in candidates)


def validate_arguments(model: type[BaseModel], arguments: dict[str, Any]) -> BaseModel:
    """Validate a call's arguments, decoding any that the model sent as JSON in a string.

    Only a string that the type refused is decoded, so text that looks like JSON stays text.
    """
    encoded = json.dumps(arguments)
    for _ in range(MAX_ENCODINGS):
        try:
            return model.model_validate_json(encoded)
        except ValidationError as error:
            mended = json.loads(encoded)
            if not sum(_decode_in_place(mended, problem) for problem in error.errors()):
                raise
            encoded = json.dumps(mended)
    return model.model_validate_json(encoded)


def _decode_in_place(arguments: dict[str, Any], problem: ErrorDetails) -> bool:
    text = problem["input"]
    if not (isinstance(text, str) and problem["type"].endswith("_type")):
        return False
    try:
        decoded = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    if not isinstance(decoded, list | dict | str | None):
        return False
    container: Any = arguments
    for key in problem["loc"]:
        try:
            value = container[key]
        except (LookupError, TypeError):  # A location also names the branches of unions.
            continue
        if value == text:
            container[key] = to_json(decoded)
            return True
        if isinstance(value, list | dict):
            container = value
    return False
