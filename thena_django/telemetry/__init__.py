"""Spans and metrics for OpenTelemetry, after release 0.1.0 of its GenAI conventions."""
