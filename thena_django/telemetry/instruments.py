"""Every metric, and the bound on their attributes' values."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from opentelemetry.metrics import Histogram, Meter

from .queues import observe_ages, observe_depths

#: The conventions' word for a value that is not recorded.
OTHER = "_OTHER"
#: Of one attribute in one process. Tools, models and hosts may differ from tenant to tenant.
MAX_VALUES = 200
MAX_VALUE_LENGTH = 128

#: In seconds: 0.01 doubling to 81.92, as the conventions advise for model calls and tools.
_CALL_BUCKETS = [0.01 * 2**power for power in range(14)]
_AGENT_BUCKETS = [0.1 * 2**power for power in range(16)]
_TEXT_BUCKETS = [0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 30, 60, 300]

#: Fields of `TokenUsage`, with the conventions' names for them.
TOKEN_NAMES = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cached_tokens": "cache_read.input_tokens",
    "cache_write_tokens": "cache_write.input_tokens",
    "reasoning_tokens": "reasoning.output_tokens",
}


class Instruments:
    def __init__(self, meter: Meter) -> None:
        def seconds(name: str, description: str, buckets: list[float]) -> Histogram:
            return meter.create_histogram(
                name, "s", description, explicit_bucket_boundaries_advisory=buckets
            )

        self._seen: defaultdict[str, set[object]] = defaultdict(set)
        self.runs = meter.create_counter("thena.runs", "{run}", "Runs that have ended.")
        self.first_text = seconds(
            "thena.run.time_to_first_text", "From a run's start to its first text.", _TEXT_BUCKETS
        )
        self.agent_duration = seconds(
            "gen_ai.invoke_agent.duration", "Work on a workflow or an agent.", _AGENT_BUCKETS
        )
        self.chat_duration = seconds(
            "gen_ai.client.inference.duration", "Model calls, with their retries.", _CALL_BUCKETS
        )
        self.tool_duration = seconds("gen_ai.execute_tool.duration", "Tool calls.", _CALL_BUCKETS)
        self.tool_errors = meter.create_counter(
            "thena.tool.errors", "{call}", "Tool calls that failed."
        )
        self.tokens = {
            field: meter.create_counter(
                f"gen_ai.client.inference.usage.{name}", "{token}", "As models' servers counted."
            )
            for field, name in TOKEN_NAMES.items()
        }
        self.estimated_tokens = meter.create_counter(
            "thena.model.estimated_tokens", "{token}", "Of requests that no server counted."
        )
        self.cost = meter.create_counter("thena.model.cost_usd", "{USD}", "What calls cost.")
        self.unpriced_calls = meter.create_counter(
            "thena.model.unpriced_calls", "{call}", "Model calls whose cost is unknown."
        )
        meter.create_observable_gauge(
            "thena.queue.depth", [observe_depths], "{item}", "What is due in each queue."
        )
        meter.create_observable_gauge(
            "thena.queue.age", [observe_ages], "s", "How long the oldest of that has waited."
        )

    def bounded(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Return attributes for a metric: none empty, and none with endlessly many values."""
        return {name: self._admit(name, value) for name, value in attributes.items() if value}

    def _admit(self, name: str, value: object) -> object:
        seen = self._seen[name]
        if value not in seen:
            if len(seen) >= MAX_VALUES or len(str(value)) > MAX_VALUE_LENGTH:
                return OTHER
            seen.add(value)
        return value
