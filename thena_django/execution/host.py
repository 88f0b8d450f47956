"""Builds from settings what the engine borrows from Django."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.core.exceptions import MiddlewareNotUsed
from django.template import Context, Template
from django.template.loader import get_template

from ..conf import from_settings, get_settings, load
from ..engine.chat import Price
from ..engine.host import Host
from ..engine.masking import Mask
from ..engine.middleware import Handler, call_centre
from ..providers.lookup import resolve_provider
from .pools import hook_pool, work_pool


@from_settings
def get_host() -> Host:
    settings = get_settings()
    return Host(
        offload_work=work_pool,
        offload_hooks=hook_pool,
        run_scope=get_run_scope(),
        resolve_provider=resolve_provider,
        render_template=render_prompt,
        middleware=_build_middleware(),
        prices={model: Price(**dict(price)) for model, price in settings.PRICES.items()},
        mask=get_mask(),
        listeners=[load(each, "THENA['LISTENERS']") for each in settings.LISTENERS],
        record_steps=settings.RECORD_STEPS,
        max_tool_result_length=settings.MAX_TOOL_RESULT_LENGTH,
        max_subworkflow_depth=settings.MAX_SUBWORKFLOW_DEPTH,
    )


def get_run_scope() -> Callable[[], AbstractContextManager[object]]:
    configured = get_settings().RUN_SCOPE
    return load(configured, "THENA['RUN_SCOPE']") if configured else nullcontext


def get_mask() -> Mask:
    mask: Mask = load(get_settings().MASK_SECRETS, "THENA['MASK_SECRETS']")
    return mask


def render_prompt(name: str, values: Mapping[str, Any]) -> str:
    """A prompt is not HTML: "D'Ávila" must reach the model as it was written."""
    template = get_template(name)
    if isinstance(inner := getattr(template, "template", None), Template):
        return str(inner.render(Context(dict(values), autoescape=False)))
    return str(template.render(dict(values)))


def _build_middleware() -> Handler:
    handler: Handler = call_centre
    for each in reversed(get_settings().MIDDLEWARE):
        try:
            handler = load(each, "THENA['MIDDLEWARE']")(handler)
        except MiddlewareNotUsed:
            continue
    return handler
