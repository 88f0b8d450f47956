import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.messaging.conftest import cloud, open_inbox  # noqa: F401


class Sdk:
    """The real SDK, with what it would export kept in memory."""

    def __init__(self):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.tracer = self.tracers.get_tracer("site")

    @property
    def spans(self):
        return sorted(self._exporter.get_finished_spans(), key=lambda span: span.start_time)

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def path_of(self, span):
        """The names from its trace's root down to it."""
        by_id = {each.context.span_id: each for each in self.spans}
        return [*(self.path_of(by_id[span.parent.span_id]) if span.parent else []), span.name]

    def points(self, name):
        collected = self._reader.get_metrics_data()
        scopes = collected.resource_metrics[0].scope_metrics if collected else []
        named = [metric for scope in scopes for metric in scope.metrics if metric.name == name]
        return [point for metric in named for point in metric.data.data_points]

    def measured(self, name, *by):
        """A metric's values, or a histogram's counts, summed by these attributes."""
        found = {}
        for point in self.points(name):
            key = tuple(map(point.attributes.get, by))
            key = key[0] if len(by) == 1 else key
            found[key] = found.get(key, 0) + (
                point.count if hasattr(point, "count") else point.value
            )
        return found

    def everything(self):
        spans = "".join(span.to_json() for span in self.spans)
        return spans + self._reader.get_metrics_data().to_json()


@pytest.fixture
def sdk(monkeypatch, caplog):
    # A process can set its global providers only once, and other tests must run with none.
    built = Sdk()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: built.tracers)
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: built.meters)
    yield built
    complaints = [r for r in caplog.get_records("call") if r.name.startswith("opentelemetry")]
    assert complaints == []
