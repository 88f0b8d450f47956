"""What the commands share."""

import re
from decimal import Decimal
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.core.management.base import CommandError

from ..engine.support.values import clean_text

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Escape the control characters in a customer's or a model's text, which a terminal obeys."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def one_line(text: str, limit: int) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def find_user(username: str) -> Any:
    model = get_user_model()
    try:
        return model._default_manager.get(**{model.USERNAME_FIELD: clean_text(username)})
    except (model.DoesNotExist, ValidationError, ValueError):
        raise CommandError(f"No user has the {model.USERNAME_FIELD} {username!r}.") from None


def describe_cost(cost_usd: Decimal, unpriced_calls: int, estimated_calls: int) -> str:
    """Describe a cost without rounding, so that no price reads as zero."""
    estimated = f", {_calls(estimated_calls)} estimated" if estimated_calls else ""
    if unpriced_calls and not cost_usd:
        return f"unknown for {_calls(unpriced_calls)}"
    left_out = f", leaving out {_calls(unpriced_calls)} of unknown cost" if unpriced_calls else ""
    about = "about " if estimated_calls and cost_usd else ""
    dollars, _, fraction = f"{cost_usd.normalize():f}".partition(".")
    return f"{about}${dollars}.{fraction:0<2}{estimated}{left_out}"


def _calls(number: int) -> str:
    return "1 call" if number == 1 else f"{number:,} calls"
