"""Finds the SDK that the site has set up. With none, nothing else in this package does any work."""

import logging
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import NamedTuple, ParamSpec, TypeVar

from opentelemetry import metrics, trace

from ..engine.support.secrets import locate_error
from .instruments import Instruments

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger("thena_django")

SCOPE = "thena_django"


class Telemetry(NamedTuple):
    """A tracer and instruments. If the site has set up only one, the other does nothing."""

    tracer: trace.Tracer
    instruments: Instruments
    is_tracing: bool


def current_span_context() -> trace.SpanContext:
    return trace.get_current_span().get_span_context()


def never_fails(function: Callable[P, T]) -> Callable[P, T | None]:
    """Log an error and return None: a site's sampler, span processor or mask must cost no run."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            logger.error("Telemetry was not recorded: %s", locate_error(error))
            return None

    return guarded


@never_fails
def get_telemetry() -> Telemetry | None:
    # Asked each time, as a site may set up its SDK late: after a fork, for one.
    return _telemetry_of(trace.get_tracer_provider(), metrics.get_meter_provider())


@lru_cache(maxsize=1)
def _telemetry_of(tracers: trace.TracerProvider, meters: metrics.MeterProvider) -> Telemetry | None:
    tracer, meter = tracers.get_tracer(SCOPE), meters.get_meter(SCOPE)
    is_tracing = not isinstance(tracer, trace.ProxyTracer | trace.NoOpTracer)
    # The API's proxy for a meter has no public name, so it is known by its package.
    is_measuring = not type(meter).__module__.startswith(metrics.__name__)
    if not (is_tracing or is_measuring):
        return None
    instruments = _instruments_of(meter if is_measuring else metrics.NoOpMeter(SCOPE))
    return Telemetry(tracer, instruments, is_tracing)


_instruments_of = lru_cache(maxsize=1)(Instruments)
