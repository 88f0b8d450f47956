"""The span and the metrics of one call to one provider, with its retries."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry.trace import SpanKind

from ..engine.llm.cost import Charge, Tally
from ..engine.llm.whole_answer import token_limit_in
from ..engine.support.values import clean_text
from ..models import Run
from ..providers.description import describe
from ..providers.fallback import FallbackProvider
from . import content
from .instruments import MAX_VALUE_LENGTH, TOKEN_NAMES
from .runs import attributes_of
from .sdk import Telemetry, never_fails
from .spans import Operation

_SAMPLING_OPTIONS = ("temperature", "top_p", "frequency_penalty", "presence_penalty")


@contextmanager
def observe_chat(telemetry: Telemetry, run: Run, tally: Tally) -> Iterator[None]:
    # Each provider that a fallback tries comes here in turn, under its own name.
    is_own_call = not isinstance(tally.provider, FallbackProvider)
    if not (is_own_call and (call := never_fails(_Call)(telemetry, run, tally))):
        yield
        return
    call.operation.make_current()
    try:
        yield
    except BaseException as error:
        call.record(error)
        raise
    else:
        call.record(None)
    finally:
        call.operation.end()


class _Call:
    def __init__(self, telemetry: Telemetry, run: Run, tally: Tally) -> None:
        self._instruments, self._tally = telemetry.instruments, tally
        provider, request = describe(tally.provider), tally.request
        self._labels = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider.vendor,
            "gen_ai.request.model": tally.provider.model,
            "server.address": provider.host,
            "server.port": provider.port,
            "thena.workflow": run.workflow,
        }
        options = provider.options | request.options
        about = {f"gen_ai.request.{name}": options.get(name) for name in _SAMPLING_OPTIONS} | {
            "gen_ai.request.max_tokens": token_limit_in(options),
            "gen_ai.request.stream": options.get("stream") or None,
            "gen_ai.request.reasoning.level": options.get("reasoning_effort"),
            "gen_ai.output.type": "json" if request.output_schema else None,
        }
        name = f"chat {tally.provider.model}".strip()
        about |= attributes_of(run) | self._labels
        self.operation = Operation(telemetry, name, about, kind=SpanKind.CLIENT)

    @never_fails
    def record(self, error: BaseException | None) -> None:
        operation, tally, instruments = self.operation, self._tally, self._instruments
        if response := tally.response:
            self._labels["gen_ai.response.model"] = _short(response.model)
            reasons = [_short(response.finish_reason)]
            operation.add(self._labels | {"gen_ai.response.finish_reasons": reasons})
        if isinstance(error, Exception):
            operation.fail(type(error).__name__, error)
        elif error:
            operation.add({"thena.status": "cancelled"})
        if error is None or operation.error_type:
            labels = self._labels | {"error.type": operation.error_type}
            instruments.chat_duration.record(operation.seconds, instruments.bounded(labels))
        self._record_charges(tally.charges, instruments.bounded(self._labels))
        if operation.records_content:
            operation.add(content.of_request(tally.request.messages))
            operation.add(content.of_response(response) if response else {})

    def _record_charges(self, charges: list[Charge], labels: dict[str, Any]) -> None:
        instruments, operation = self._instruments, self.operation
        # The conventions' counts are a server's own, so estimates are kept apart.
        counted = [each.usage for each in charges if not each.is_estimate]
        for field, name in TOKEN_NAMES.items():
            if (count := sum(getattr(usage, field) for usage in counted)) > 0:
                operation.add({f"gen_ai.usage.{name}": count})
                modality = {"gen_ai.token.modality": "unknown"} if "reasoning" not in name else {}
                instruments.tokens[field].add(count, labels | modality)
        estimates = [each.usage for each in charges if each.is_estimate]
        if count := sum(usage.input_tokens + usage.output_tokens for usage in estimates):
            operation.add({"thena.model.estimated_tokens": count})
            instruments.estimated_tokens.add(count, labels)
        if costs := [each.cost_usd for each in charges if each.cost_usd is not None]:
            operation.add({"thena.model.cost_usd": float(sum(costs))})
            instruments.cost.add(float(sum(costs)), labels)
        if len(costs) < len(charges):
            instruments.unpriced_calls.add(1, labels)


def _short(said: object) -> str:
    """A name as a server wrote it."""
    return clean_text(str(said))[:MAX_VALUE_LENGTH]
