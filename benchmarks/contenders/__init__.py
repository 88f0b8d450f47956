"""The workload on each framework. The peers' environment imports this, and has no Django."""

from dataclasses import dataclass, field

from ..harness.workload import MESSAGES, MODEL_CALLS, TOOL_CALLS

OURS = "thena"


@dataclass(frozen=True)
class Contender:
    label: str
    module: str
    #: What one run must leave in the database, by the rows' FROM and WHERE.
    rows_of_a_run: dict[str, int] = field(default_factory=dict)


_STEPS = "thena_django_step WHERE status = 'completed' AND kind ="
_OUR_ROWS = {
    "thena_django_run WHERE status = 'completed'": 1,
    "thena_django_message": MESSAGES,
    f"{_STEPS} 'model'": MODEL_CALLS,
    f"{_STEPS} 'tool'": TOOL_CALLS,
}
# One for the input, one for the start, and one after each call.
_CHECKPOINTS = {"checkpoints": 2 + MODEL_CALLS + TOOL_CALLS}
_DBOS_ROWS = {
    "dbos.workflow_status WHERE status = 'SUCCESS'": 1,
    "dbos.operation_outputs": MODEL_CALLS + TOOL_CALLS,
}

CONTENDERS = {
    OURS: Contender("thena-django", "thena.contender", _OUR_ROWS),
    "langgraph": Contender("LangGraph + PostgreSQL", "langgraph", _CHECKPOINTS),
    "langgraph-deltas": Contender("LangGraph with deltas", "langgraph", _CHECKPOINTS),
    "dbos": Contender("DBOS + PostgreSQL", "dbos", _DBOS_ROWS),
    "agents": Contender("Agents SDK, in memory", "agents_sdk"),
    "pydantic": Contender("Pydantic AI, in memory", "pydantic_ai"),
    "bare": Contender("Bare SDK loop, storing nothing", "bare"),
}
