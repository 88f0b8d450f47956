"""Read JSON Lines into passages. Each line is a string, or an object that may name a `source`."""

import json
import re
from collections.abc import Iterator

from ...engine.support.values import clean_text
from .passages import Passage, Size, Unreadable, format_fields, split_record

# Numbers stay as they were written: 120.50 is a price.
_decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def read_json_lines(text: str, size: Size) -> list[Passage]:
    if re.match(r"\s*\[\s*\{", text):
        raise Unreadable(
            "It is a JSON array. Write one object on each line, with no commas between."
        )
    passages = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith("```"):  # The fence around lines that were copied from a chat.
            continue
        try:
            passages += _passages_of(_decoder.decode(line), size) if line.strip() else []
        except json.JSONDecodeError as error:
            raise Unreadable(
                f"Line {number} is not JSON: {error.msg} at column {error.colno}. "
                "Write one whole object on each line."
            ) from None
        except RecursionError:
            raise Unreadable(f"Line {number} is nested too deeply.") from None
        except TypeError:
            raise Unreadable(f"Line {number} is neither an object nor a string.") from None
    return passages


def _passages_of(value: object, size: Size) -> list[Passage]:
    if isinstance(value, str):
        value = {"text": value}
    if not isinstance(value, dict):
        raise TypeError
    source, title, text = (_as_text(value.pop(name, None)) for name in ("source", "title", "text"))
    fields = list(filter(None, [text, *format_fields(_fields_of(value))]))
    url = _as_text(value.get("url"))
    url = url if re.fullmatch(r"https?://\S+", url) else ""
    return [Passage(each, source, title, url=url) for each in split_record(title, fields, size)]


def _fields_of(fields: dict[str, object]) -> Iterator[tuple[str, str]]:
    return ((clean_text(name).strip(), _as_text(value)) for name, value in fields.items())


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        return f"({'; '.join(format_fields(_fields_of(value)))})" if value else ""
    if isinstance(value, list):
        return ", ".join(filter(None, map(_as_text, value)))
    if isinstance(value, bool):
        return json.dumps(value)
    return "" if value is None else clean_text(str(value)).replace("\r\n", "\n").strip()
