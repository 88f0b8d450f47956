"""Builds from settings what the engine borrows from Django."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import Any

from django.core.exceptions import ImproperlyConfigured, MiddlewareNotUsed
from django.db.models import QuerySet
from django.template import Context, Template
from django.template.loader import get_template
from django.utils import timezone
from django.utils.formats import localize

from ..conf import from_settings, get_settings, load
from ..conf.functions import get_mask, load_plain_function, name_in_settings
from ..conf.section import Importable
from ..db.clock import as_aware
from ..engine.definition.middleware import Handler, Middleware, call_innermost
from ..engine.provider import Price
from ..engine.state.host import Host, Listener
from ..engine.state.user_code import is_async
from ..providers.lookup import resolve_provider
from ..runtime.pools import hook_pool, tool_pool
from .record import store_late_confirmation, store_late_result


@from_settings
def get_host() -> Host:
    settings, (middleware, has_tool_middleware) = get_settings(), _build_middleware()
    return Host(
        offload_work=tool_pool,
        offload_hooks=hook_pool,
        run_scope=get_run_scope(),
        resolve_provider=resolve_provider,
        render_template=render_prompt,
        show_value=show_value,
        middleware=middleware,
        has_tool_middleware=has_tool_middleware,
        prices={model: Price(**dict(price)) for model, price in settings.PRICES.items()},
        mask=get_mask(),
        listeners=[load_listener(each) for each in settings.LISTENERS],
        record_steps=settings.RECORD_STEPS,
        store_late_result=store_late_result,
        store_late_confirmation=store_late_confirmation,
        max_tool_result_length=settings.MAX_TOOL_RESULT_LENGTH,
        max_calls_per_answer=settings.MAX_CALLS_PER_ANSWER,
        as_aware=as_aware,
        max_subworkflow_depth=settings.MAX_SUBWORKFLOW_DEPTH,
    )


def get_run_scope() -> Callable[[], AbstractContextManager[object]]:
    configured = get_settings().RUN_SCOPE
    if not configured:
        return nullcontext
    scope: Callable[[], AbstractContextManager[object]] = load(configured, "THENA['RUN_SCOPE']")
    is_async_manager = inspect.isasyncgenfunction(inspect.unwrap(scope)) or is_async(scope)
    if not callable(scope) or inspect.isgeneratorfunction(scope) or is_async_manager:
        raise ImproperlyConfigured(
            f"THENA['RUN_SCOPE']: {name_in_settings(configured)} makes no sync context manager. "
            "Write a plain generator function, and decorate it with @contextmanager."
        )
    return scope


def load_listener(configured: Importable) -> Listener:
    listener: Listener = load_plain_function(configured, "THENA['LISTENERS']")
    return listener


def load_middleware(configured: Importable, get_response: Handler) -> Handler:
    try:
        layer: Handler = load(configured, "THENA['MIDDLEWARE']")(get_response)
    except MiddlewareNotUsed:
        return get_response
    methods = [layer.model_call, layer.tool_call] if isinstance(layer, Middleware) else []
    # A sync guardrail would be handed a coroutine to inspect, and let everything through.
    if not all(map(is_async, [layer, *methods])):
        raise ImproperlyConfigured(
            f"THENA['MIDDLEWARE']: {name_in_settings(configured)} is not async. "
            "Write it with `async def`, and await get_response."
        )
    return layer


def render_prompt(name: str, values: Mapping[str, Any]) -> str:
    """Render a prompt's template without escaping: "D'Ávila" must reach the model as written."""
    template = get_template(name)
    if isinstance(inner := getattr(template, "template", None), Template):
        return str(inner.render(Context(dict(values), autoescape=False)))
    return str(template.render(dict(values)))


def show_value(value: Any) -> str:
    """Write a placeholder's value as a template would, but a list with one item on each line."""
    if callable(value) and not (isinstance(value, type) or getattr(value, "alters_data", False)):
        value = value()
    if isinstance(value, list | tuple | QuerySet):
        return "\n".join(map(show_value, value))
    is_aware = isinstance(value, datetime) and timezone.is_aware(value)
    return str(localize(timezone.localtime(value) if is_aware else value))


def _build_middleware() -> tuple[Handler, bool]:
    """Return the outermost layer, and whether any layer handles tool calls."""
    handler: Handler = call_innermost
    handles_tools = False
    for each in reversed(get_settings().MIDDLEWARE):
        inner, handler = handler, load_middleware(each, handler)
        is_for_models = all(
            getattr(type(handler), name, None) is getattr(Middleware, name)
            for name in ("__call__", "tool_call")
        )
        handles_tools |= handler is not inner and not is_for_models
    return handler, handles_tools
