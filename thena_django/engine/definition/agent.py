"""`Agent`: a prompt, tools and hooks around a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..budget import Budget
from ..errors import DefinitionError
from ..messages import ToolCall, ToolResult
from ..provider import Provider
from ..state.context import Context
from .tool import Tool
from .toolset import Toolset


@dataclass(frozen=True)
class OfferedByToolsets:
    """What an agent's toolsets gave one use of it."""

    tools: dict[str, Tool[..., Any]] = field(default_factory=dict)
    #: By a tool's name, the name of its toolset.
    origins: dict[str, str] = field(default_factory=dict)
    #: By a toolset's name, why it gave nothing.
    unavailable: dict[str, str] = field(default_factory=dict)


class Agent:
    """Takes turns with a model until it answers. Subclass it; each use gets a new instance.

    Hooks may be sync or async. One that returns a value replaces what it was given.
    """

    #: How steps, transcripts and other agents name it; by default, the class's name.
    name: ClassVar[str] = ""
    prompt: ClassVar[str] = ""
    #: The name of a Django template to use instead, filled by `get_prompt_context`.
    prompt_template: ClassVar[str] = ""
    #: Staff may publish versions of the prompt, which are stored under the agent's name.
    editable_prompt: ClassVar[bool] = False
    tools: ClassVar[Sequence[Callable[..., Any] | Toolset]] = ()
    #: Agents that it may pass the conversation to, each with a tool. A name stands for a class
    #: that another of them lists.
    transfers_to: ClassVar[Sequence["type[Agent] | str"]] = ()
    #: An alias from settings, an instance, or a factory of either that is called once a run.
    provider: ClassVar[str | Provider | Callable[[], Any]] = "default"
    #: Sampling options, such as {"temperature": 0}, over those of the provider.
    model_options: ClassVar[Mapping[str, Any]] = {}
    #: Running out is an error, except with 1, which leaves repeating to a `loop`.
    max_turns: ClassVar[int] = 10
    #: How many turns in a row may have all their tool calls fail.
    max_fails: ClassVar[int] = 5
    #: The most messages, and the most characters, of history in a request.
    max_history: ClassVar[int] = 100
    max_history_length: ClassVar[int] = 200_000
    #: Characters that are kept of a tool's result once it is old.
    max_old_result_length: ClassVar[int] = 1_000
    #: The alias or instance that summarises the turns that are cut. With None, nothing does.
    summary_provider: ClassVar[str | Provider | None] = None
    #: What the summary should keep, in place of the default instructions.
    summary_prompt: ClassVar[str] = ""
    #: A dataclass or pydantic model. The output is then an instance of it, and is no reply.
    output_type: ClassVar[type | None] = None
    output_retries: ClassVar[int] = 2
    #: Run tool calls that the model wrote as text.
    rescue_tool_calls: ClassVar[bool] = True
    #: With False, the model gets a note in place of each image and file, as a router may.
    takes_files: ClassVar[bool] = True
    #: Its answers are for other steps only: never the reply, streamed, or seen by later runs.
    internal: ClassVar[bool] = False

    # As on a Workflow.
    budget: ClassVar[Budget | None] = None
    data_class: ClassVar[type | None] = None
    workflow_state_class: ClassVar[type | None] = None
    conversation_state_class: ClassVar[type | None] = None
    priority: ClassVar[int] = 0
    outage_wait_seconds: ClassVar[float | None] = None
    allow_replay: ClassVar[bool] = False

    # Set on the instance, as they depend on who passed the conversation to it.
    _transfer_tools: Sequence[Tool[..., Any]] = ()
    _from_toolsets = OfferedByToolsets()

    def get_prompt_context(self, ctx: Context) -> Any:
        """Return all the values that `prompt_template`, or a version's placeholders, may use."""
        return {}

    def before_prompt(self, ctx: Context, prompt: str) -> Any:
        """Before each model call. Return a string to use as the prompt."""

    def before_tool(self, ctx: Context, call: ToolCall) -> Any:
        """Before each tool call. Return another ToolCall, or raise ToolError to veto it."""

    def after_tool(self, ctx: Context, result: ToolResult) -> Any:
        """After each tool call. Return a ToolResult, or new content for this one."""

    def after_response(self, ctx: Context, text: str) -> Any:
        """When the model has written text. Return the text to use; the original is never shown."""

    def on_error(self, ctx: Context, error: Exception) -> Any:
        """When an error is about to end this step. Return an answer to give instead."""


def overrides(agent: Agent, hook: str) -> bool:
    return getattr(type(agent), hook) is not getattr(Agent, hook)


def speaks_to_contact(agent: Agent | type[Agent]) -> bool:
    return not agent.internal and agent.output_type is None


def tools_of(agent: type[Agent]) -> dict[str, Tool[..., Any]]:
    """The tools that the agent has in every run, by name."""
    found: dict[str, Tool[..., Any]] = {}
    for each in agent.tools:
        if isinstance(each, Toolset):
            continue
        if not isinstance(each, Tool):
            raise DefinitionError(
                f"{getattr(each, '__name__', each)!r} in {agent.__name__}.tools is not a tool.",
                "Decorate a function with @tool, or wrap an agent or workflow in as_tool().",
            )
        if each.name in found:
            raise DefinitionError(
                f"{agent.__name__} has two tools named {each.name!r}.",
                "Remove one, or rename it with @tool(name=...).",
            )
        found[each.name] = each
    return found


def toolsets_of(agent: type[Agent]) -> list[Toolset]:
    return [each for each in agent.tools if isinstance(each, Toolset)]


def declared_tools(agent: type[Agent]) -> list[Any]:
    """What is known of the agent's tools before a run: its own, and its toolsets' sub-workflows."""
    own = [each for each in agent.tools if not isinstance(each, Toolset)]
    return [*own, *(each for toolset in toolsets_of(agent) for each in toolset.sub_workflows)]


def offered_tools(agent: Agent) -> dict[str, Tool[..., Any]]:
    """The tools that the model may call in this use of the agent, with its transfers."""
    transfers = {each.name: each for each in agent._transfer_tools}
    return tools_of(type(agent)) | agent._from_toolsets.tools | transfers


@dataclass(frozen=True)
class Bounds:
    """An agent's limits on the history that it is sent."""

    messages: int
    length: int
    old_result_length: int

    @classmethod
    def of(cls, agent: type[Agent]) -> "Bounds":
        names = ("max_history", "max_history_length", "max_old_result_length")
        for name in names:
            if not isinstance(value := getattr(agent, name), int) or value < 0:
                raise DefinitionError(
                    f"{agent.__name__}.{name} is {value!r}.", "Give a whole number from 0 up."
                )
        return cls(*(getattr(agent, name) for name in names))
