"""The chat socket: start, follow and steer runs, and hear staff, by the HTTP routes' rules."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Annotated, Any, Literal
from uuid import UUID

from channels.consumer import get_handler_name
from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncWebsocketConsumer
from pydantic import Field, StrictBool, TypeAdapter, ValidationError

from ...execution.client.follow import Cursor
from ...runtime.bridge import call_on, control_call, database_call
from ...runtime.pools import access_pool
from ...watchers import WatcherSlot
from ...websockets import handshake_of
from ..access import refusals
from ..access.callers import Caller
from ..access.runs import SeenRun, find_run
from ..control_run import ReasonIn, RunConflict, apply_control
from ..errors import Refusal, invalid_fields
from ..output import dump_json
from ..pagination import RowId
from ..parser import Input, read_object
from ..start_run import RunIn, start_run
from ..streams.events import Frame, explain, frames_of
from .messages import MessageCursor, cursor_after, cursor_in, messages_of

MAX_FOLLOWED_RUNS = 100
MAX_CONVERSATIONS = 100


class Start(RunIn):
    type: Literal["start"]
    idempotency_key: str | None = None
    #: A chat page must work for an administrator as it does for everyone else.
    act_as: StrictBool = False


class Follow(Input):
    type: Literal["follow"]
    run_id: UUID
    after: str = ""


class Listen(Input):
    type: Literal["listen"]
    conversation_id: RowId
    after: RowId | None = None


class Control(ReasonIn):
    type: Literal["stop", "abort"]
    run_id: UUID


class Ping(Input):
    type: Literal["ping"]


Request = Start | Follow | Listen | Control | Ping
_BY_TYPE: Any = Annotated[Request, Field(discriminator="type")]
_REQUESTS: TypeAdapter[Request] = TypeAdapter(_BY_TYPE)


class ChatConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    channel_layer_alias = None

    def __init__(self) -> None:
        super().__init__()
        self._caller: Caller | None = None
        self._slots: list[WatcherSlot] = []
        self._is_opening = False
        self._followers: dict[UUID, asyncio.Task[None]] = {}
        #: The latest runs that it has followed, also to their end.
        self._followed: deque[UUID] = deque(maxlen=10 * MAX_FOLLOWED_RUNS)
        self._listeners: dict[int, asyncio.Task[None]] = {}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:  # The runs go on: leaving is not aborting.
            for slot in self._slots:
                slot.release()
            tasks = [*self._followers.values(), *self._listeners.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels' own first waits for the shared sync thread, which slow code may be holding.
        await getattr(self, get_handler_name(message))(message)

    async def websocket_disconnect(self, message: dict[str, Any]) -> None:
        raise StopConsumer

    async def connect(self) -> None:
        await self.accept()  # A browser cannot read why a handshake was refused.
        try:
            caller = await database_call(_identify, self.scope)
            self._slots.append(await database_call(WatcherSlot, caller.user))
            self._caller = caller
        except Exception as error:
            await self._hang_up(explain(error).as_frame())

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if (caller := self._caller) is None:
            return
        ref, is_counted = None, len(text_data or "") > refusals.LARGE_BODY_BYTES
        try:
            if text_data is None:
                raise Refusal(400, "malformed_request", "Send JSON in text frames, not binary.")
            if is_counted:
                await _check_refusals(caller)
            frame = read_object(text_data)
            ref = _take_ref(frame)
            if not is_counted and (is_counted := frame.get("type") == "start"):
                await _check_refusals(caller)
            await self._answer(caller, _read_request(frame), ref)
        except Exception as error:
            refusal = explain(error)
            if is_counted:
                refusals.count_refusal(caller, refusal)
            await self._send(refusal.as_frame() | {"ref": ref})

    async def _answer(self, caller: Caller, request: Request, ref: object) -> None:
        if isinstance(request, Ping):
            await self._send({"type": "pong", "ref": ref})
        elif isinstance(request, Control):
            seen = await call_on(access_pool, _find_to_control, caller, request)
            await self._send(await control_call(_control, seen, request) | {"ref": ref})
        elif isinstance(request, Listen):
            conversation, cursor = await database_call(_find_cursor, caller, request)
            await self._send({"type": "conversation", "ref": ref, "conversation": conversation})
            self._listen(caller, cursor)
        else:
            await self._follow(caller, request, ref)

    async def _follow(self, caller: Caller, request: Start | Follow, ref: object) -> None:
        self._followers = {pk: task for pk, task in self._followers.items() if not task.done()}
        is_new = not (isinstance(request, Follow) and request.run_id in self._followers)
        if is_new and len(self._followers) >= MAX_FOLLOWED_RUNS:
            detail = f"A socket follows at most {MAX_FOLLOWED_RUNS} unfinished runs."
            raise Refusal(429, "too_many_runs", detail)
        self._is_opening = is_new
        try:
            while len(self._slots) < self._count_watchers():
                slot = await database_call(WatcherSlot, caller.user)
                self._slots.append(slot)
            seen, own = await database_call(_open, caller, request)
            if earlier := self._followers.get(seen.run.pk):
                self._is_opening = True  # Its slot passes to the one that takes its place.
                earlier.cancel()
            await self._send({"type": "run", "ref": ref, "run": seen.show()})
            after = request.after if isinstance(request, Follow) else ""
            follower = asyncio.create_task(self._forward(frames_of(seen, after)))
            follower.add_done_callback(self._release_spare_slots)
            self._followers[seen.run.pk] = follower
            self._followed.append(seen.run.pk)
        finally:
            self._is_opening = False
            self._release_spare_slots()
        if own and not self._is_listening(own.conversation_id):
            self._listen(caller, own)

    def _count_watchers(self) -> int:
        """A socket is one of its user's watchers, or one for each run if it follows several."""
        return max(1, sum(not task.done() for task in self._followers.values()) + self._is_opening)

    def _release_spare_slots(self, _ended: object = None) -> None:
        while len(self._slots) > self._count_watchers():
            self._slots.pop().release()

    def _is_listening(self, conversation_id: int) -> bool:
        return conversation_id in self._listeners and not self._listeners[conversation_id].done()

    def _listen(self, caller: Caller, cursor: MessageCursor) -> None:
        if earlier := self._listeners.pop(cursor.conversation_id, None):
            earlier.cancel()
        if len(self._listeners) >= MAX_CONVERSATIONS:
            self._listeners.pop(next(iter(self._listeners))).cancel()
        listener = asyncio.create_task(self._forward(messages_of(caller, cursor, self._followed)))
        self._listeners[cursor.conversation_id] = listener

    async def _forward(self, frames: AsyncGenerator[Frame | None]) -> None:
        async with aclosing(frames):
            async for frame in frames:
                if frame:
                    await self._send(frame)

    async def _send(self, frame: Frame) -> None:
        if self._caller and frame.get("code") == "unauthenticated":
            await self._hang_up(frame)
        elif self._caller:
            await self.send(dump_json(frame))

    async def _hang_up(self, error: Frame) -> None:
        self._caller = None
        await self.send(dump_json(error))
        await self.close(4000 + error["status"])


def _identify(scope: dict[str, Any]) -> Caller:
    header = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
    scheme, _, key = header.partition(" ")
    if scheme.lower() == "bearer":
        caller = Caller.with_key(key)
    else:
        caller = Caller.with_session(scope["user"], scope["session"])
    return replace(caller, request=handshake_of(scope))


async def _check_refusals(caller: Caller) -> None:
    if refusals.seconds_to_wait(refusals.ages_of_refusals(caller)):  # Most need no thread.
        await call_on(access_pool, refusals.check_refusals, caller)


def _take_ref(frame: Frame) -> object:
    """Pop the client's own name for a frame, which comes back on the answer."""
    ref = frame.pop("ref", None)
    if not isinstance(ref, str | int | None) or len(str(ref)) > 255:
        raise invalid_fields([{"loc": ["ref"], "msg": "Give a short string or a whole number"}])
    return ref


def _read_request(frame: Frame) -> Request:
    try:
        return _REQUESTS.validate_python(frame)
    except ValidationError as error:
        # A location starts with the frame's type, unless that is itself at fault.
        problems = [each | {"loc": each["loc"][1:] or ["type"]} for each in error.errors()]
        raise invalid_fields(problems) from None


def _find_cursor(caller: Caller, request: Listen) -> tuple[object, MessageCursor]:
    return cursor_in(caller.reloaded(), request.conversation_id, request.after)


def _open(caller: Caller, request: Start | Follow) -> tuple[SeenRun, MessageCursor | None]:
    """Start or find a run, and return it with where its user should listen for staff."""
    if isinstance(request, Start):
        seen, _is_repeat = start_run(caller.reloaded(), request, request.idempotency_key)
        return seen, cursor_after(seen)
    Cursor.parse(request.after)  # A bad one is refused before the frame is acknowledged.
    return find_run(caller.reloaded(), request.run_id, prefer_own=True), None


def _find_to_control(caller: Caller, request: Control) -> SeenRun:
    return find_run(caller.reloaded(), request.run_id, request.type, prefer_own=True)


def _control(seen: SeenRun, request: Control) -> Frame:
    run = apply_control(seen, request.type, request.reason)
    if isinstance(run, RunConflict):
        refusal = Refusal(409, run.code, run.detail).as_frame()
        return refusal | {"run": run.model_dump(exclude={"code", "detail", "problems"})}
    return {"type": "run", "run": run}
