"""The differences between what a run did and what its replay did."""

from collections.abc import Iterator, Sequence
from typing import Any

from .recording import Behaviour, Call, Difference

#: The status of a case that has no recorded end.
UNRECORDED = "unrecorded"


def differences(old: Behaviour, new: Behaviour) -> list[Difference]:
    """List them, the gravest first. The order of calls is no difference."""
    if old.status == UNRECORDED:
        return _of_calls(old.calls, new.calls) if old.calls else []
    found = _of_calls(old.calls, new.calls)
    if old.status != new.status:
        found.insert(0, Difference(kind="status", old=old.status, new=new.status))
    if old.hands_off != new.hands_off:
        found.append(Difference(kind="hand_off", old=old.hands_off, new=new.hands_off))
    if old.reply.strip() != new.reply.strip():
        found.append(Difference(kind="answer", old=old.reply, new=new.reply))
    elif not old.reply and old.output is not None and not is_same(old.output, new.output):
        found.append(Difference(kind="answer", old=old.output, new=new.output))
    return found


def is_same(old: Any, new: Any) -> bool:
    """Compare JSON: 1 equals 1.0 but not true, and the order of keys is of no account."""
    return next(_changes(old, new, ""), None) is None


def _of_calls(old: Sequence[Call], new: Sequence[Call]) -> list[Difference]:
    missing, unmatched = list(old), []
    for call in new:
        if same := next((each for each in missing if _is_same_call(each, call)), None):
            _take(missing, same)
        else:
            unmatched.append(call)
    # The closest pairs first, so that a call which was added takes no other's partner.
    pairs = [
        (list(_changes(before.arguments, after.arguments, "")), new_place, old_place)
        for new_place, after in enumerate(unmatched)
        for old_place, before in enumerate(missing)
        if before.name == after.name
    ]
    changed: dict[int, list[tuple[str, Any, Any]]] = {}
    paired: set[int] = set()
    for changes, new_place, old_place in sorted(pairs, key=lambda pair: len(pair[0])):
        if new_place not in changed and old_place not in paired:
            changed[new_place] = changes
            paired.add(old_place)
    found = []
    for place, call in enumerate(unmatched):
        if place not in changed:
            found.append(Difference(kind="call_added", tool=call.name, new=call.arguments))
        found += [
            Difference(kind="arguments", tool=call.name, argument=path, old=before, new=after)
            for path, before, after in changed.get(place, ())
        ]
    return found + [
        Difference(kind="call_missing", tool=call.name, old=call.arguments)
        for place, call in enumerate(missing)
        if place not in paired
    ]


def _is_same_call(old: Call, new: Call) -> bool:
    return old.name == new.name and is_same(old.arguments, new.arguments)


def _take(calls: list[Call], call: Call) -> None:
    # Not `remove`, to which true and 1 are equal.
    del calls[next(place for place, each in enumerate(calls) if each is call)]


def _changes(old: Any, new: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """Yield the path and both values of each innermost part that differs."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            inner = f"{path}.{key}" if path else key
            if key in old and key in new:
                yield from _changes(old[key], new[key], inner)
            else:
                yield inner, old.get(key), new.get(key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from _changes(before, after, f"{path}[{index}]")
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path, old, new
