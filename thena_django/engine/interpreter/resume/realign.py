"""Moves a position's frames from the steps that it names to the steps of today's code.

What the run has reached must be as it was, in the same order; what lies ahead is free. Anything
looser is a guess: a step that is gone from behind the run may be ahead of it under a new name.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from ...definition.marks import LAMBDA
from ...definition.shape import (
    BLOCKS,
    BODY,
    DEFAULT,
    EXHAUSTED,
    ROOT,
    SPECIALIST,
    TIMEOUT,
    TOOL,
    Shape,
    ShapeNode,
)
from ...state.suspects import has_begun
from ...wording import Code
from ..transfers import TRANSFER, own_frame_key

Values = dict[str, Any]
#: A step's kind, name and, where it counts, mark.
Identity = tuple[str, str, str]


class Mismatch(Exception):
    """Its argument says what differs."""


class Paths(NamedTuple):
    """A frame's path as it was stored, and as it is now."""

    old: str = ""
    new: str = ""

    def child(self, key: object) -> "Paths":
        return Paths(f"{self.old}/{key}", f"{self.new}/{key}")


class Realignment:
    """Walks both shapes along the frames, which it rewrites in place. It raises `Mismatch`."""

    def __init__(self, old: Shape, new: Shape, taken: Iterable[int], root: Values) -> None:
        self._old, self._new, self._was_taken = old, new, set(taken)
        #: The new numbers of the branches that the run has taken.
        self.taken: set[int] = set()
        #: The new path of each step in an open sequence, by the old.
        self.paths: dict[str, str] = {}
        #: The open workflows and agents: each one's new number, and its frame.
        self.open: list[tuple[int, Values]] = []
        self._is_one_edit = _differ_by_one_mark(old, new)
        self._unclear = old.shared_names() | new.shared_names()
        self._compared: set[tuple[int, int]] = set()
        #: How many more of each step the new code has ahead, and in branches that were not taken.
        self._ahead: Counter[Identity] = Counter()
        self._passed: Counter[Identity] = Counter()
        self.open.append((ROOT, root))
        self._sequence(ROOT, ROOT, root, Paths())
        # Routes have no names, so two that changed places show only by this.
        for step, more in self._passed.items():
            if more > 0 and self._ahead[step] < 0:
                raise Mismatch(Code.STEP_PASSED(step=step[1]))

    def _sequence(self, old: int, new: int, frame: Values, paths: Paths) -> None:
        was, now = self._old.flatten(old), self._new.flatten(new)
        cursor, inner = self._take_cursor(old, frame)
        done = sum(place < cursor for place, _ in was)
        reached = done + (inner is not None)
        for index, (place, step) in enumerate(was[:reached]):
            if index >= len(now):
                raise Mismatch(Code.STEP_REMOVED(step=_label(self._old[step])))
            new_place, new_step = now[index]
            own = Paths(paths.old + _path(place), paths.new + _path(new_place))
            self.paths[own.old] = own.new
            if inner is not None and index == done:
                self._begun(step, new_step, inner, own)
            else:
                self._finished(step, new_step)
        self._count(self._ahead, (n for _, n in was[reached:]), (n for _, n in now[reached:]))
        _put_cursor(frame, now[done][0] if done < len(now) else (len(self._new[new].parts),), inner)

    def _take_cursor(self, number: int, frame: Values) -> tuple[tuple[int, ...], Values | None]:
        """Remove and return a sequence's place, and the frame there if its step has begun."""
        index = frame.pop("next", 0)
        inner = frame.pop(f"/{index}", None)
        if inner is None or self._old[part := self._old[number].parts[str(index)]].kind != "list":
            return (index,), inner
        place, inner = self._take_cursor(part, inner)
        return (index, *place), inner

    def _finished(self, old: int, new: int) -> None:
        if (old, new) in self._compared:  # A workflow may be used twice, or within itself.
            return
        self._compared.add((old, new))
        was, now = self._same(old, new)
        if was.kind in ("list", "workflow"):
            steps = [step for _, step in self._old.flatten(old)]
            self._all_finished(steps, [step for _, step in self._new.flatten(new)])
        elif was.kind == "parallel":
            self._all_finished(was.parts.values(), now.parts.values())
        elif was.kind in ("loop", "route", "event"):
            keys = [k for k, part in was.parts.items() if k == BODY or part in self._was_taken]
            for key in keys:
                self._finished(was.parts[key], self._take(now, key))
            self._count(self._passed, _others(was, keys), _others(now, keys))
        elif was.kind == "agent":
            self._earlier_calls(was, now)
            self._count(self._passed, was.parts.values(), now.parts.values())

    def _all_finished(self, old: Iterable[int], new: Iterable[int]) -> None:
        for was, now in zip_longest(old, new):
            if was is None:
                raise Mismatch(Code.STEP_PASSED(step=self._first_name(self._new, now)))
            if now is None:
                raise Mismatch(Code.STEP_REMOVED(step=self._first_name(self._old, was)))
            self._finished(was, now)

    def _begun(self, old: int, new: int, frame: Values, paths: Paths) -> None:
        was, now = self._same(old, new)
        if was.kind == "workflow":
            self.open.append((new, frame))
            self._sequence(old, new, frame, paths)
        elif was.kind == "agent":
            self.open.append((new, frame))
            self._team(was, now, frame, paths)
        elif was.kind == "parallel":
            self._parallel(was, now, frame, paths)
        elif was.kind == "loop":
            self._loop(was, now, frame, paths)
        elif was.kind == "route":
            self._route(was, now, frame, paths)
        elif was.kind == "event":
            if frame.get("ended", "event") != "event":
                self._take(now, TIMEOUT)
            inner, own = frame.get("/timeout", {}), paths.child("timeout")
            self._sequence(was.parts[TIMEOUT], now.parts[TIMEOUT], inner, own)

    def _parallel(self, was: ShapeNode, now: ShapeNode, frame: Values, paths: Paths) -> None:
        for key, part in was.parts.items():
            if key not in now.parts:
                raise Mismatch(Code.STEP_REMOVED(step=self._first_name(self._old, part)))
            self._sequence(part, now.parts[key], frame.get(f"/{key}", {}), paths.child(key))
        self._count(self._ahead, (), _others(now, was.parts))

    def _loop(self, was: ShapeNode, now: ShapeNode, frame: Values, paths: Paths) -> None:
        body, new_body, iteration = was.parts[BODY], now.parts[BODY], frame.get("iteration", 1)
        if "ended" in frame:
            self._finished(body, new_body)
        else:
            if iteration > 1:
                self._repeated(body, new_body)
            self._sequence(body, new_body, frame.get(f"/{iteration}", {}), paths.child(iteration))
        if frame.get("ended") == "max_iterations":
            self._take(now, EXHAUSTED)
        inner = frame.get("/exhausted", {})
        self._sequence(was.parts[EXHAUSTED], now.parts[EXHAUSTED], inner, paths.child("exhausted"))

    def _repeated(self, old: int, new: int) -> None:
        """Require that no step that ran has left a loop or a sub-workflow. It may gain others."""
        untaken = frozenset(part for _, part in _branches(self._old, old)) - self._was_taken
        kept = set(self._leaves(self._new, new))
        for node in self._old.walk(old, untaken):
            if node.kind not in BLOCKS and self._identity(node) not in kept:
                raise Mismatch(Code.STEP_REMOVED(step=node.name))
        keys = {key for key, part in _branches(self._old, old) if part not in untaken}
        self.taken |= {part for key, part in _branches(self._new, new) if key in keys}

    def _earlier_calls(self, was: ShapeNode, now: ShapeNode) -> None:
        for key, part in was.parts.items():
            if part in self._was_taken:
                if key not in now.parts:
                    raise Mismatch(Code.STEP_REMOVED(step=self._old[part].name))
                self._repeated(part, self._take(now, key))
                self._count(self._passed, [part], [now.parts[key]])
            elif self._old[part].kind == "agent" and key in now.parts:
                self._earlier_calls(self._old[part], self._new[now.parts[key]])

    def _route(self, was: ShapeNode, now: ShapeNode, frame: Values, paths: Paths) -> None:
        if "choice" not in frame:
            self._count(self._ahead, was.parts.values(), now.parts.values())
            return
        key = DEFAULT if frame["choice"] is None else list(was.parts)[frame["choice"]]
        self._sequence(was.parts[key], self._take(now, key), frame, paths)
        frame["choice"] = None if key == DEFAULT else list(now.parts).index(key)
        self._count(self._passed, _others(was, [key]), _others(now, [key]))

    def _team(self, was: ShapeNode, now: ShapeNode, frame: Values, paths: Paths) -> None:
        """Match the agent that has the conversation, and one that it is about to pass it to."""
        self._earlier_calls(was, now)
        if (key := own_frame_key(frame)) is not None:
            holder, paths = frame["chain"][-1], paths.child(key)
            frame = frame.get(f"/{key}", {})
        else:
            holder = was.name
        _, asked_for = frame.get(f"/{frame.get('turn')}", {}).get(TRANSFER, ("", holder))
        for name in (holder, frame.get(TRANSFER, asked_for)):
            if name != now.name and SPECIALIST(name) not in now.parts:
                raise Mismatch(Code.STEP_REMOVED(step=name))
        if holder == was.name:
            self._agent(was, now, frame, paths)
        else:
            self._begun(was.parts[SPECIALIST(holder)], now.parts[SPECIALIST(holder)], frame, paths)

    def _agent(self, was: ShapeNode, now: ShapeNode, frame: Values, paths: Paths) -> None:
        """Match the sub-workflows that its turn has begun. Other tools are found by name."""
        turn = frame.get("turn", 0)
        for key, call in frame.get(f"/{turn}", {}).items():
            if not (key.startswith("/") and has_begun(call)):
                continue
            name = call["call"]["name"]
            old, new = was.parts.get(TOOL(name)), now.parts.get(TOOL(name))
            if (old is None) != (new is None):
                raise Mismatch(Code.STEP_REMOVED(step=name))
            if old is not None and new is not None and "/workflow" in call:
                own = paths.child(turn).child(key[1:]).child("workflow")
                self._begun(old, new, call["/workflow"], own)

    def _take(self, block: ShapeNode, key: str) -> int:
        if key not in block.parts:
            raise Mismatch(Code.BRANCH_REMOVED(key=key))
        if key != BODY:
            self.taken.add(block.parts[key])
        return block.parts[key]

    def _same(self, old: int, new: int) -> tuple[ShapeNode, ShapeNode]:
        was, now = self._old[old], self._new[new]
        if (was.kind, was.name) != (now.kind, now.name):
            raise Mismatch(Code.STEP_REPLACED(old=_label(was), new=_label(now)))
        if self._identity(was) != self._identity(now):
            raise Mismatch(Code.STEP_UNCLEAR(step=was.name))
        return was, now

    def _identity(self, node: ShapeNode) -> Identity:
        is_unclear = node.name == LAMBDA or (node.kind, node.name) in self._unclear
        return node.kind, node.name, node.mark if is_unclear and not self._is_one_edit else ""

    def _leaves(self, shape: Shape, number: int) -> Iterator[Identity]:
        return (self._identity(node) for node in shape.walk(number) if node.kind not in BLOCKS)

    def _count(self, counter: Counter[Identity], old: Iterable[int], new: Iterable[int]) -> None:
        counter.subtract(step for number in old for step in self._leaves(self._old, number))
        counter.update(step for number in new for step in self._leaves(self._new, number))

    def _first_name(self, shape: Shape, number: int) -> str:
        return next((name for _, name, _ in self._leaves(shape, number)), _label(shape[number]))


def _differ_by_one_mark(old: Shape, new: Shape) -> bool:
    """Whether one step was edited where it stands. Two that changed places would differ twice."""
    if len(old.nodes) != len(new.nodes):
        return False
    changed = [(was, now) for was, now in zip(old.nodes, new.nodes, strict=True) if was != now]
    return len(changed) == 1 and changed[0][0]._replace(mark=changed[0][1].mark) == changed[0][1]


def _put_cursor(frame: Values, place: tuple[int, ...], inner: Values | None) -> None:
    for index in place[:-1]:
        frame["next"] = index
        frame = frame.setdefault(f"/{index}", {})
    frame["next"] = place[-1]
    if inner is not None:
        frame[f"/{place[-1]}"] = inner


def _branches(shape: Shape, number: int) -> Iterator[tuple[str, int]]:
    """The key and number of each part, within a node, that a run may or may not take."""
    for node in shape.walk(number):
        if node.kind in ("route", "event", "agent"):
            yield from node.parts.items()
        elif node.kind == "loop":
            yield EXHAUSTED, node.parts[EXHAUSTED]


def _others(block: ShapeNode, keys: Iterable[str]) -> list[int]:
    return [part for key, part in block.parts.items() if key not in keys]


def _label(node: ShapeNode) -> str:
    return node.name or f"{node.kind}()"


def _path(place: tuple[int, ...]) -> str:
    return "".join(f"/{index}" for index in place)
