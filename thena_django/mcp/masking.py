"""Keeps the values that the site bound to a server out of what the model reads from it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..engine.support.secrets import MASK
from .address import Address

#: An error often quotes the request. A shorter value, such as the id 7, would be all over it.
MIN_LENGTH_IN_ERRORS = 4
#: Keys, phones and e-mail addresses. A shorter value may as well be a price, a year or a word.
MIN_LENGTH = 8


def without_bound_values(
    text: str, address: Address, hidden: Mapping[str, Any], min_length: int = MIN_LENGTH
) -> str:
    values = {*_texts_in([*hidden.values(), *(v for _, v in (*address.headers, *address.env))])}
    values |= {each.partition(" ")[2] for each in values if each.startswith(("Bearer ", "Basic "))}
    values = {form for each in values if len(each) >= min_length for form in _forms_of(each)}
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, MASK)
    for name, given in hidden.items():  # After its name, even a short one is known.
        for value in _texts_in(given):
            if name in text:
                before = rf"""(\b{re.escape(name)}["']?\s?[:=]\s?["']?)"""
                text = re.sub(rf"{before}{re.escape(value)}(?!\w|[.,-]\d)", rf"\1{MASK}", text)
    return text


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
    elif not isinstance(value, bool | None) and value != "":
        yield str(value)


def _forms_of(value: str) -> set[str]:
    """As it is, and as JSON writes it."""
    return {value, *(json.dumps(value, ensure_ascii=each)[1:-1] for each in (True, False))}
