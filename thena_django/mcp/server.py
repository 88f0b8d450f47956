"""`MCPServer`: a toolset whose tools are those of an MCP server."""

import hashlib
import re
from collections.abc import Awaitable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..engine.definition.approval import ApprovalPolicy, NeedsApproval
from ..engine.definition.schema_tool import SchemaTool, declared_names
from ..engine.definition.toolset import LeftOut, Toolset
from ..engine.errors import DefinitionError, ToolsetUnavailable, did_you_mean
from ..engine.replaying import is_replay
from ..engine.state.context import Context
from ..engine.support.values import clean_text
from ..engine.wording import Code, text_of
from .address import Address, as_headers, as_pairs
from .masking import without_bound_values
from .values import Values, checked_values, read_values

if TYPE_CHECKING:
    from mcp.types import Tool as ListedTool

MAX_NAME_LENGTH = 64
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

Offered = Iterator[SchemaTool | LeftOut]


class MCPServer(Toolset):
    """The tools of the server at `url`, over Streamable HTTP, or of `command`, over stdio.

    Making one connects to nothing. Options name tools as the server does, without `prefix`.
    The server's annotations are not read: only the site says what is safe to repeat or to allow.
    """

    def __init__(
        self,
        *,
        url: str = "",
        command: Sequence[str | PathLike[str]] = (),
        name: str = "",
        tools: Collection[str] | None = None,
        prefix: str = "",
        needs_approval: NeedsApproval | Collection[str] | Mapping[str, NeedsApproval] = False,
        idempotent: Collection[str] = (),
        headers: Values | None = None,
        hidden_arguments: Values | None = None,
        env: Values | None = None,
        cwd: str | PathLike[str] | None = None,
        timeout: float = 60,
        connect_timeout: float = 10,
    ) -> None:
        if find_spec("mcp") is None:
            raise DefinitionError(
                "MCPServer needs the package mcp.", "Run: pip install 'thena-django[mcp]'"
            )
        self._headers, self._env = checked_values("headers", headers), checked_values("env", env)
        self._hidden = checked_values("hidden_arguments", hidden_arguments)
        self._address = _checked_address(url, command, cwd, self._headers, self._env)
        if not (isinstance(prefix, str) and re.fullmatch(r"[A-Za-z0-9_-]{0,32}", prefix)):
            raise _bad("prefix", prefix, "Use at most 32 ASCII letters, digits, '_' and '-'.")
        for option, seconds in (("timeout", timeout), ("connect_timeout", connect_timeout)):
            if not (isinstance(seconds, int | float) and seconds > 0):
                raise _bad(option, seconds, "Give seconds, above 0.")
        self.name = name or prefix.strip("_-") or "mcp"
        self._prefix, self._timeout, self._connect_timeout = prefix, timeout, connect_timeout
        self._chosen = None if tools is None else _names("tools", tools)
        self._idempotent = _names("idempotent", idempotent)
        self._usual_approval, self._approvals = _read_approvals(needs_approval)
        for each in (*self._approvals, *self._idempotent):
            if self._chosen is not None and each not in self._chosen:
                raise DefinitionError(
                    f"An MCPServer's options name {each!r}, which is not in its tools.",
                    did_you_mean(each, self._chosen),
                )

    def get_tools(self, ctx: Context) -> Awaitable[Offered]:
        if is_replay():  # It has the tools from its recording.
            return _no_tools()
        # Not async itself, so that the site's functions and a slow import get a thread.
        import_module(f"{__package__}.calls")
        address = replace(
            self._address,
            headers=as_headers(read_values("headers", self._headers, ctx)),
            env=as_pairs(read_values("env", self._env, ctx)),
        )
        return self._list(address, read_values("hidden_arguments", self._hidden, ctx))

    async def _list(self, address: Address, hidden: dict[str, Any]) -> Offered:
        from .connection import Unreachable
        from .notice import note_unreachable
        from .pool import pool

        try:
            listed = await pool().list_tools(address, self._connect_timeout)
        except Unreachable as error:
            await note_unreachable(self.name, cause := text_of(error))
            raise ToolsetUnavailable(cause) from None
        return self._offer({each.name: each for each in listed}, address, hidden)

    def _offer(
        self, listed: Mapping[str, "ListedTool"], address: Address, hidden: dict[str, Any]
    ) -> Offered:
        """A generator, so that schemas are checked on the thread that reads it."""
        # A misspelt or outdated name would leave a tool unguarded, so then none is offered.
        for name in self._approvals if self._chosen is None else ():
            if name not in listed:
                raise ToolsetUnavailable(
                    f"needs_approval names {name!r}, which the server does not list. "
                    + did_you_mean(name, listed)
                )
        taken = (
            {name for each in listed.values() for name in declared_names(each.input_schema)}
            if hidden
            else ()
        )
        for name in hidden:
            if name not in taken:
                raise ToolsetUnavailable(
                    f"hidden_arguments names {name!r}, which no tool of the server takes. "
                    + did_you_mean(name, taken)
                )
        for name in listed if self._chosen is None else self._chosen:
            if name in listed:
                yield self._tool(listed[name], address, hidden)
            else:
                yield LeftOut(name, Code.TOOL_NOT_LISTED())

    def _tool(self, listed: "ListedTool", address: Address, hidden: dict[str, Any]) -> SchemaTool:
        from .calls import call_tool

        taken = declared_names(listed.input_schema) if hidden else ()
        own = {name: value for name, value in hidden.items() if name in taken}

        description = clean_text(listed.description or listed.title or "")

        async def call(**arguments: Any) -> Any:
            return await call_tool(address, listed.name, arguments, own)

        return SchemaTool(
            call,
            listed.input_schema,
            hidden=hidden,
            name=_name_for_models(self._prefix + listed.name),
            description=without_bound_values(description, address, {}),
            timeout=self._timeout,
            idempotent=listed.name in self._idempotent,
            needs_approval=self._approvals.get(listed.name, self._usual_approval),
        )


async def _no_tools() -> Offered:
    return iter(())


def _name_for_models(name: str) -> str:
    """MCP allows dots and 128 characters, which models' servers refuse."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if 0 < len(plain) <= MAX_NAME_LENGTH:
        return plain
    return f"{plain[: MAX_NAME_LENGTH - 9]}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def _bad(option: str, value: object, hint: str) -> DefinitionError:
    return DefinitionError(f"An MCPServer's {option} is {value!r:.100}.", hint)


def _names(option: str, given: object) -> tuple[str, ...]:
    is_list = isinstance(given, Collection) and not isinstance(given, str)
    names = list(given) if is_list else [None]  # type: ignore[call-overload]
    if not all(isinstance(each, str) for each in names):
        raise _bad(option, given, "Give a list of the server's names for its tools.")
    # A set's order differs among processes, which would spoil the model's prompt cache.
    return tuple(dict.fromkeys(names if isinstance(given, Sequence) else sorted(names)))


def _read_approvals(given: Any) -> tuple[NeedsApproval, dict[str, NeedsApproval]]:
    """Return what holds for every tool, and the exceptions by name."""
    if isinstance(given, bool | ApprovalPolicy) or callable(given):
        return given, {}
    names = _names("needs_approval", given)
    by_name = dict(given) if isinstance(given, Mapping) else dict.fromkeys(names, True)
    for each in by_name.values():
        if not (isinstance(each, bool | ApprovalPolicy) or callable(each)):
            raise _bad("needs_approval", given, "Give each True, a function or an ApprovalPolicy.")
    return by_name.pop("*", False), by_name


def _checked_address(url: Any, command: Any, cwd: Any, headers: Values, env: Values) -> Address:
    if bool(url) == bool(command):
        raise DefinitionError("An MCPServer takes either url or command.", "Give just one.")
    if (env or cwd) if url else headers:
        raise DefinitionError(
            "An MCPServer has an option of the other transport.",
            "headers goes with url; env and cwd go with command.",
        )
    for name in headers:
        if not _HEADER_NAME.fullmatch(name):
            raise _bad("header", name, "Use ASCII letters, digits and '-' in its name.")
    # Neither is quoted, as it may hold a secret.
    if url:
        if not _is_http_url(url):
            raise DefinitionError("An MCPServer's url is not valid.", "Give an http(s) URL.")
        return Address(url=url)
    is_list = isinstance(command, list | tuple)
    if not (is_list and all(isinstance(each, str | PathLike) for each in command)):
        raise DefinitionError(
            "An MCPServer's command is not a list of strings.",
            'Write it as ["program", "argument"]. No shell reads it.',
        )
    return Address(command=tuple(map(fspath, command)), cwd=fspath(cwd) if cwd else None)


def _is_http_url(url: object) -> bool:
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
