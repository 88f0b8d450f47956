"""Tells apart steps that share a name, in a way that is the same in every process."""

import dis
import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MethodType
from uuid import UUID

LAMBDA = "<lambda>"
#: How far functions are followed into the functions that they hold.
_DEPTH = 4
_WITH_OPERAND = {*dis.hasname, *dis.hasconst, *dis.hasfree, *dis.hascompare}


def literal(value: object) -> str | None:
    """The text of an immutable value or a class. None if it might differ between processes."""
    if isinstance(value, Enum):
        return literal(value.value) or value.name
    if value is None or type(value) in (str, bytes, int, bool, float, Decimal, UUID, timedelta):
        return repr(value)
    if isinstance(value, type):
        return value.__qualname__
    if isinstance(value, tuple | frozenset):
        items = [text for text in map(literal, value) if text is not None]
        if len(items) == len(value):
            return f"({', '.join(items if isinstance(value, tuple) else sorted(items))})"
    return None


def mark_of(*values: object) -> str:
    """A digest of where a class or function is defined, and of the constants bound to it.

    A lambda's code counts too, as it has no other name. A named function's may be edited freely.
    """
    text = "\n".join(token for value in values for token in _describe(value, _DEPTH))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _describe(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, type):
        yield f"{value.__module__}.{value.__qualname__}"
        return
    held: list[object] = []
    if isinstance(value, partial):
        held = [value.func, *value.args, *(x for pair in value.keywords.items() for x in pair)]
    elif isinstance(value, MethodType):
        held = [value.__func__, value.__self__]
    elif isinstance(value, FunctionType):
        function = inspect.unwrap(value)
        if function is not value:
            held = [function]
        else:
            yield str(value.__module__)
            is_lambda = value.__name__ == LAMBDA
            yield from _operands(value.__code__) if is_lambda else [value.__qualname__]
            held = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # The variable has no value yet.
                    held.append(cell.cell_contents)
    else:
        yield literal(value) or type(value).__qualname__
    for each in held if depth else ():
        yield from _describe(each, depth - 1)


def _operands(code: CodeType) -> Iterator[str]:
    """The names, constants and operators in `code`. Its bytes change with each Python."""
    for instruction in dis.get_instructions(code):
        operand = instruction.argval
        if isinstance(operand, CodeType):
            yield from _operands(operand)
        elif instruction.opname == "BINARY_OP":
            yield instruction.argrepr
        elif instruction.opcode in _WITH_OPERAND or instruction.opname == "LOAD_SMALL_INT":
            yield from [] if operand is None else [literal(operand) or ""]
