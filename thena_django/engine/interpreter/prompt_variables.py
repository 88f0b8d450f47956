"""The variables of an agent's prompt: noted in a run, and given back in its replay."""

from collections.abc import Mapping
from typing import Any

from ..definition.agent import Agent
from ..definition.workflow import name_of
from ..state.context import context_of
from ..state.scope import Scope
from ..state.variables import is_time_of_day, pack, unpack_all


async def prompt_variables(agent: Agent, scope: Scope) -> Any:
    run, name = scope.run, name_of(type(agent))
    reads = run.progress_reads
    values = await scope.call(agent.get_prompt_context, context_of(scope))
    if not isinstance(values, Mapping):
        return values
    if type(values) is not dict:  # It may query as it is read.
        values = await scope.call(dict, values)
    if name not in run.observations.prompt_variables:
        # They may come from an earlier agent's answer, which a replay must be free to change.
        is_derived = run.progress_reads > reads and scope.meter.chain[-1].chat_calls > 0
        packed = {key: None if is_derived else pack(value) for key, value in values.items()}
        run.observations.prompt_variables[name] = packed
    if run.host.playback is None:
        return values
    first = run.observations.prompt_variables[name]
    return dict(values) | {
        key: recorded
        for key, recorded in unpack_all(run.host.playback.prompt_variables(name)).items()
        # One that has changed since the agent's first turn follows the replay's own course.
        if first.get(key) and (is_time_of_day(recorded) or pack(values.get(key)) == first[key])
    }
