"""Random workflows, built so that each can say afterwards what happened in it."""

import asyncio
import itertools
from collections import Counter, defaultdict

from hypothesis import strategies as st

from thena_django import Agent, Budget, ToolError, as_tool, context, loop, parallel, route, tool
from thena_django.testing import ScriptedProvider, call

from .helpers import results, workflow

budgets = st.builds(
    Budget,
    max_chat_calls=st.none() | st.integers(0, 6),
    max_tool_calls=st.none() | st.integers(0, 4),
    mode=st.sampled_from(["stop", "stop", "raise"]),
)
plain_calls = st.sampled_from(["async", "sync", "gated", "gated", "failing", "unknown"])


def _agents(calls):
    """An agent is the calls of each of its turns; after those it answers."""
    return st.tuples(
        st.just("agent"), st.lists(st.lists(calls, min_size=1, max_size=3), max_size=2)
    )


def trees(inner_budgets):
    def blocks(children):
        several = st.lists(children, min_size=2, max_size=3)
        return st.one_of(
            st.tuples(st.just("parallel"), several),
            st.tuples(st.just("loop"), st.lists(children, min_size=1, max_size=2)),
            st.tuples(st.just("route"), several),
            st.tuples(st.just("workflow"), several, inner_budgets),
            _agents(plain_calls | children),
        )

    leaves = _agents(plain_calls) | st.just(("function",))
    return st.lists(st.recursive(leaves, blocks, max_leaves=5), min_size=1, max_size=3)


class Trial:
    """One tree, with the model that plays it. `interrupt(ctx)` is called at event number `at`."""

    def __init__(self, tree, *, at=None, interrupt=None, needs_approval=False):
        self.model = ScriptedProvider(default=self._answer)
        #: The name of each model call, tool and function step, as it began.
        self.events = []
        self.was_interrupted = False
        #: For each workflow, the clean-ups that it has yet to run.
        self.stacks = defaultdict(list)
        self.out_of_order = []
        self.tool_calls = 0
        self._at, self._interrupt, self._needs_approval = at, interrupt, needs_approval
        self._numbers, self._turns, self._plans = itertools.count(), Counter(), {}
        self.workflow = self._workflow(tree)

    def _happen(self, name, owner=None):
        ctx = context()
        if owner is not None:
            self._acquire(ctx, self.stacks[owner])
        self.events.append(name)
        if self._at is not None and len(self.events) > self._at and not self.was_interrupted:
            self.was_interrupted = True
            self._interrupt(ctx)

    def _acquire(self, ctx, stack):
        stack.append(token := object())

        @ctx.on_dispose
        async def release():
            if not stack or stack.pop() is not token:
                self.out_of_order.append(token)

    async def _answer(self, request):
        self._happen(request.agent)
        await asyncio.sleep(0)
        plan = self._plans[request.agent]
        turn = self._turns[request.agent] % (len(plan) + 1)
        self._turns[request.agent] += 1
        return plan[turn] if turn < len(plan) else f"{request.agent} saw {len(results(request))}"

    def _workflow(self, children, budget=None):
        owner = next(self._numbers)
        return workflow(*(self._step(child, owner) for child in children), budget=budget)

    def _step(self, node, owner):
        kind, name = node[0], f"{node[0]}{next(self._numbers)}"
        if kind == "function":

            async def function(ctx):
                self._happen(name, owner)
                await asyncio.sleep(0)
                return f"{name} after {ctx.output}"[:80]

            return function
        if kind == "workflow":
            return self._workflow(*node[1:])
        if kind == "agent":
            turns = [[self._tool(each, owner) for each in turn] for turn in node[1]]
            self._plans[name] = [[call(t or "unknown", message="Go.") for t in ts] for ts in turns]
            return type(name, (Agent,), {"tools": [t for turn in turns for t in turn if t]})
        steps = [self._step(child, owner) for child in node[1]]
        if kind == "route":
            return route(lambda ctx: len(str(ctx.output)) % len(steps), dict(enumerate(steps)))
        return parallel(*steps) if kind == "parallel" else loop(*steps, max_iterations=2)

    def _tool(self, kind, owner):
        name = f"tool{next(self._numbers)}"

        def in_thread(message: str) -> str:
            self.tool_calls += 1
            self._happen(name)
            return name

        async def in_task(message: str) -> str:
            self.tool_calls += 1
            self._happen(name, owner)
            await asyncio.sleep(0)
            if kind == "failing":
                raise ToolError("No.")
            return name

        if kind == "unknown":
            return None
        if isinstance(kind, tuple):
            return as_tool(self._workflow([kind]), name=name)
        is_gated = self._needs_approval and kind == "gated"
        return tool(name=name, needs_approval=is_gated)(in_thread if kind == "sync" else in_task)
