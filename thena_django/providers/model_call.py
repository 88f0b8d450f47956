"""One call to a model's server: shaped, sent, reshaped if it is refused, and retried."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ..engine.errors import ProviderError
from ..engine.llm.cost import current_tally, note_for_staff
from ..engine.llm.whole_answer import token_limit_in
from ..engine.provider import ChatRequest, ChatResponse, TextSink
from ..engine.state.steps.reopening import RETRY_NOTE
from .guard import real_models
from .openai_chat.response import rejected_call
from .shaping.advice import advice_for
from .shaping.history import Messages, note_files_left_out, shape, vendor_of
from .shaping.quirks import Quirk, Quirks, recall, remember
from .shaping.remedies import remedies_for
from .transport.body import BodyReader
from .transport.capacity import MAX_BUSY_REFUSALS, Gate, gate_for
from .transport.connection import Connection, Server
from .transport.failures import Failure, is_output_filtered, refuse_call
from .transport.post import Post, encode_body
from .transport.retries import RetryPolicy
from .transport.time_limit import TimeLimit
from .wire import WireFormat


class Settings(Protocol):
    """The options that the built-in providers share."""

    model: str
    timeout: float
    total_timeout: float | None
    max_retries: int
    max_concurrency: int | None
    retry_delay: float
    max_retry_after: float
    send_response_format: bool
    vision: bool
    documents: bool


def problems_of(provider: Settings) -> list[str]:
    problems = []
    if not provider.model:
        problems.append("model is empty. Give the name that the server knows it by.")
    for name in ("timeout", "max_retries", "retry_delay", "max_retry_after"):
        value = getattr(provider, name)
        if not isinstance(value, int | float) or not 0 <= value < math.inf:
            problems.append(f"{name} must be a number that is not negative, not {value!r}.")
    if provider.timeout == 0:
        problems.append("timeout must be more than 0 seconds.")
    if (most := provider.max_concurrency) is not None and not (type(most) is int and most > 0):
        problems.append(f"max_concurrency must be a whole number from 1 up, not {most!r}.")
    return problems + TimeLimit.problems(provider.total_timeout)


@dataclass(frozen=True)
class _Draft:
    """The request as it would be sent with some quirks."""

    quirks: Quirks
    wire: WireFormat
    vendor: str
    messages: Messages
    body: bytes


@dataclass
class ModelCall:
    provider: Settings
    connection: Connection
    wire_for: Callable[[Quirks], WireFormat]
    request: ChatRequest
    #: The provider's, with the agent's laid over them.
    options: Mapping[str, Any]
    sink: TextSink

    def __post_init__(self) -> None:
        self._time_limit = TimeLimit(self.provider.total_timeout, self.provider.timeout)

    async def answer(self, problems: list[str]) -> ChatResponse:
        """Call the model, reshaping and retrying. Fail at once if its options have `problems`."""
        provider = self.provider
        real_models.check(provider.model)
        refuse_call(provider.model, problems + self._files_that_cannot_go())
        server = await self.connection.open()
        with gate_for(self.connection.key_for(provider.model)) as gate:
            return await self._attempt_until_answered(gate, server)

    async def _attempt_until_answered(self, gate: Gate, server: Server) -> ChatResponse:
        provider = self.provider
        policy = RetryPolicy(provider.max_retries, provider.retry_delay, provider.max_retry_after)
        negotiation, attempts, busy_refusals = _Negotiation(self, server), 0, 0
        while True:
            try:
                response = await self._attempt_in_turn(gate, server, negotiation.draft)
            except Failure as caught:
                failure = caught
            else:
                negotiation.conclude()
                return response
            # Outside the `except`, so that our error has no context in which a key could lie.
            self.sink.reset()
            if tally := current_tally():
                tally.lose_attempt()
            if failure.is_only_busy and busy_refusals < MAX_BUSY_REFUSALS:
                busy_refusals += 1
                await policy.pause(failure, 1, provider.model)
            elif not negotiation.reshape(failure):
                attempts += 1
                if not await policy.pause(failure, attempts, provider.model):
                    raise negotiation.error(failure, attempts)
                note_for_staff(RETRY_NOTE, f"The server {failure.cause}.")
            real_models.check(provider.model)

    def write(self, server: Server, quirks: Quirks) -> _Draft:
        provider, wire = self.provider, self.wire_for(quirks)
        refuse_call(provider.model, wire.problems(self.options))
        chosen = {
            Quirk.NO_SCHEMA: not provider.send_response_format,
            Quirk.NO_IMAGES: not provider.vision,
            Quirk.NO_DOCUMENTS: not provider.documents,
        }
        applied = quirks | wire.quirks | {quirk for quirk, is_on in chosen.items() if is_on}
        vendor = vendor_of(wire.name, server.endpoint.host, provider.model)
        messages = tuple(shape(self.request.messages, vendor, applied))
        shaped = replace(self.request, messages=messages)
        body = encode_body(wire.write(provider.model, shaped, self.options, applied))
        return _Draft(quirks, wire, vendor, messages, body)

    async def _attempt_in_turn(self, gate: Gate, server: Server, draft: _Draft) -> ChatResponse:
        if tally := current_tally():
            tally.is_spending = False  # An abort in the queue costs nothing.
        slot, response = await gate.enter(self.provider.max_concurrency), None
        try:
            return (response := await self._attempt(server, draft))
        except Failure as failure:
            # With no retries the site wants to hear at once, as for a fallback.
            is_short = (failure.retry_after or 0) <= self.provider.max_retry_after
            may_wait = failure.may_retry and is_short and self.provider.max_retries
            if failure.status == 429 and may_wait:
                failure.is_only_busy = gate.back_off(slot, failure)
            raise
        finally:
            gate.leave(slot, has_succeeded=response is not None)

    async def _attempt(self, server: Server, draft: _Draft) -> ChatResponse:
        answer, limit = draft.wire.reader(self.sink), token_limit_in(self.options)
        if tally := current_tally():
            tally.begin_attempt(answer)
        body = BodyReader(answer.read_event)
        try:
            async with self._time_limit.running():
                await server.send(Post(draft.wire.path, draft.body, self.provider.timeout), body)
        except Failure as failure:
            if call := rejected_call(failure):
                self.sink.reset()
                return ChatResponse("", (call,), None, self.provider.model, "tool_calls")
            if is_output_filtered(failure, has_output=bool(answer.characters)):
                text = answer.text.finish()
                return ChatResponse(text, (), answer.usage, self.provider.model, "content_filter")
            if not answer.finish_reason:  # Else only the usage is lost: not worth paying twice for.
                raise
        if body.is_done:
            answer.read_done(limit)
        elif not body.is_stream:
            answer.read_document(body.document)
        response = answer.finish(self.provider.model, draft.vendor)
        return replace(response, token_limit=limit) if limit else response

    def _files_that_cannot_go(self) -> list[str]:
        return [
            f"It was given the file {part.name!r}, but {option} is off. Set {option}=True in the "
            "provider's OPTIONS if its model takes such files, or takes_files = False on the agent."
            for message in self.request.messages
            if message.images or message.files
            for option, parts in (("vision", message.images), ("documents", message.files))
            for part in parts
            if part.is_required and not getattr(self.provider, option)
        ]


class _Negotiation:
    """Finds the shape of the request that a server takes, starting from what it took before."""

    def __init__(self, call: ModelCall, server: Server) -> None:
        self._call, self._server = call, server
        request, options = call.request, call.options
        self._option_names = [n for n, v in options.items() if v is not None and n != "stream"]
        # So narrow that a request which the server takes as it is goes on being sent as it is.
        self._key = (
            *(server.endpoint.base_url, call.provider.model, call.wire_for(frozenset()).name),
            *(bool(request.tools), str(options.get("reasoning_effort"))),
            hash(json.dumps(request.output_schema, default=str)) if request.output_schema else 0,
        )
        self._known = self._lasting = recall(self._key)
        #: The refusal that we began to guess at.
        self._unexplained: Failure | None = None
        self.draft = call.write(server, self._known)

    def reshape(self, failure: Failure) -> bool:
        """Make the next draft. False means that nothing is left to try."""
        for remedy in remedies_for(failure, self._option_names):
            if remedy.quirks <= self.draft.quirks:
                continue
            draft = self._call.write(self._server, self.draft.quirks | remedy.quirks)
            if draft.body != self.draft.body:
                self.draft = draft
                self._lasting |= remedy.quirks if remedy.is_lasting else frozenset()
                self._unexplained = self._unexplained or (failure if remedy.is_guess else None)
                return True
        return False

    def conclude(self) -> None:
        """Remember the quirks of the draft that the server took, and note them for staff."""
        if self._lasting != self._known:
            remember(self._key, self._lasting)
        for quirk in sorted(self.draft.quirks):
            note_for_staff("adapted", quirk.value)
        note_files_left_out(self._call.request.messages, self.draft.messages)

    def error(self, failure: Failure, attempts: int) -> ProviderError:
        if self._unexplained and failure.is_refusal:  # It is about the request as the site made it.
            failure = self._unexplained
        is_responses = self.draft.wire.path == "/responses"
        advice = advice_for(failure, self._call.request, self._option_names, is_responses)
        return failure.as_error(self._call.provider.model, self._server.endpoint, attempts, advice)
