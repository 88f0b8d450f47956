"""Random workflows as plain data, the edits that a developer might make, and their code."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from zlib import crc32

from thena_django import (
    Agent,
    Workflow,
    as_tool,
    loop,
    parallel,
    route,
    sleep,
    step,
    tool,
    wait_for_event,
)

ROUNDS = 2
LEAVES = ("function", "lambda", "approval", "sleep")
PAUSES = LEAVES[2:]
BLOCKS = ("list", "workflow", "parallel", "route", "loop", "tool", "timeout", "event")


@dataclass
class Node:
    """A step. A block's `parts` are sequences, by key. A route always chooses "chosen".

    The event of an "event" comes, and that of a "timeout" does not. Their part is `on_timeout`.
    """

    kind: str
    name: str
    parts: dict[str, list["Node"]] = field(default_factory=dict)


class Editor:
    def __init__(self, random):
        self.random, self._numbers = random, itertools.count()

    def node(self, depth=0):
        kind = self.random.choice(BLOCKS if depth and self.random.random() < 0.6 else LEAVES)
        keys = {"parallel": ["0", "1"], "route": ["other", "chosen"]}.get(kind, ["steps"])
        parts = {} if kind in LEAVES else {key: self.sequence(depth - 1) for key in keys}
        return Node(kind, self._name(kind), parts)

    def sequence(self, depth):
        return [self.node(depth) for _ in range(self.random.randint(1, 3 if depth else 2))]

    def _name(self, kind):
        return f"{kind}{next(self._numbers)}"

    def extend(self, tree, ran):
        """Make an edit that the run cannot have reached."""
        places = [(seq, i) for seq in sequences(tree) for i in range(len(seq))]
        steps, index = self.random.choice(places)
        node = steps[index]
        if node.kind == "route":
            node.parts = {self._name("key"): [self.node()]} | node.parts
        elif node.kind in LEAVES and node.name not in ran:
            steps.insert(index + 1, self.node())
        elif self.random.random() < 0.7:
            steps[index] = Node("list", self._name("list"), {"steps": [node]})
        else:
            tree.append(self.node())

    def disturb(self, tree):
        """Add, remove, move or swap a step anywhere."""
        edit = self.random.choice(["add", "remove", "move", "move", "swap", "swap"])
        steps = self.random.choice(list(sequences(tree)))
        if edit == "swap":
            places = [(s, i) for s in sequences(tree) for i, n in enumerate(s) if not n.parts]
            a, i = self.random.choice(places)
            # Two of one kind are the hardest to tell apart.
            alike = [(s, j) for s, j in places if s[j].kind == a[i].kind and s[j] is not a[i]]
            b, j = self.random.choice(alike or places)
            a[i], b[j] = b[j], a[i]
            return
        if edit == "add" or len(steps) == 1:
            node = self.node()
        else:
            node = steps.pop(self.random.randrange(len(steps)))
        if edit != "remove":
            steps = self.random.choice(list(sequences(tree)))
            steps.insert(self.random.randint(0, len(steps)), node)


def sequences(steps):
    yield steps
    for node in steps:
        for part in node.parts.values():
            yield from sequences(part)


def due(steps, *, in_tools=True):
    """How often each leaf runs, from start to end."""
    counts = Counter()
    for node in steps:
        if not node.parts:
            counts[node.name] += 1
        for key, part in node.parts.items():
            is_taken = key == "chosen" if node.kind == "route" else node.kind != "event"
            if is_taken and (in_tools or node.kind != "tool"):
                for _ in range(ROUNDS if node.kind == "loop" else 1):
                    counts += due(part, in_tools=in_tools)
    return counts


def build(steps, log):
    return [_build(node, log) for node in steps]


def _build(node, log):
    name = node.name
    # A lone step stands bare, so that an edit turns it into a list.
    parts = {key: build(part, log) for key, part in node.parts.items()}
    bare = {key: part[0] if len(part) == 1 else part for key, part in parts.items()}
    match node.kind:
        case "function":
            return step(lambda ctx: log.append(name), name=name)
        case "lambda":
            return lambda ctx: log.append(name)
        case "approval":
            act = tool(name="act", needs_approval=True)(lambda: log.append(name))
            return type(name, (Agent,), {"tools": [act]})
        case "sleep":
            return [
                sleep(crc32(name.encode()) % 10**7 + 600),
                step(lambda ctx: log.append(name), name=name),
            ]
        case "event" | "timeout":
            return wait_for_event(name, timeout=600, on_timeout=bare["steps"])
        case "list":
            return parts["steps"]
        case "parallel":
            return parallel(*bare.values())
        case "route":
            return route(lambda ctx: "chosen", bare)
        case "loop":
            return loop(*parts["steps"], max_iterations=ROUNDS)
    inner = type(name, (Workflow,), {"steps": parts["steps"]})
    if node.kind == "workflow":
        return inner
    return type(f"{name}_caller", (Agent,), {"tools": [as_tool(inner)]})
