"""A site with OTLP exporters: its ASGI application and, run as a module, its `manage.py`."""

import os
import signal
import sys

import django
from django.core.asgi import get_asgi_application
from django.core.management import execute_from_command_line
from opentelemetry import metrics, propagate, trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from thena_django import Agent, Workflow, register, sleep, tool

django.setup()

RECEIVER = os.environ["THENA_TEST_RECEIVER"]
tracers = TracerProvider()
exporter = OTLPSpanExporter(endpoint=f"{RECEIVER}/v1/traces")
tracers.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=50))
trace.set_tracer_provider(tracers)
reader = PeriodicExportingMetricReader(OTLPMetricExporter(endpoint=f"{RECEIVER}/v1/metrics"))
metrics.set_meter_provider(MeterProvider([reader]))
tracer = trace.get_tracer("site")


@tool(needs_approval=True)
def book(patient: str) -> str:
    with tracer.start_as_current_span("calendar"):
        return f"Booked for {patient}."


@tool
def crash() -> str:
    tracers.force_flush()
    os.kill(os.getpid(), signal.SIGKILL)


class Desk(Agent):
    tools = [book]


class Reminder(Agent):
    tools = [crash]


@register("visit")
class Visit(Workflow):
    steps = [Desk, sleep(3600), Reminder]


site = get_asgi_application()


async def application(scope, receive, send):
    headers = {name.decode(): value.decode() for name, value in scope["headers"]}
    with tracer.start_as_current_span("POST", propagate.extract(headers), trace.SpanKind.SERVER):
        await site(scope, receive, send)


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
