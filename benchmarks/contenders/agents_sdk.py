"""The OpenAI Agents SDK, with no session store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

from ..harness.workload import MODEL, QUESTION, lookup
from .client import openai_client
from .setup import SETUP


class AgentsSDK:
    def __init__(self, model: OpenAIChatCompletionsModel) -> None:
        self._agent = Agent(name="receptionist", model=model, tools=[function_tool(lookup)])

    async def run(self, conversation: str) -> str:
        if not SETUP.stream:
            return (await Runner.run(self._agent, QUESTION)).final_output
        result = Runner.run_streamed(self._agent, QUESTION)
        async for _ in result.stream_events():
            pass
        return result.final_output


@asynccontextmanager
async def contend() -> AsyncIterator[AgentsSDK]:
    set_tracing_disabled(True)
    async with openai_client() as client:
        yield AgentsSDK(OpenAIChatCompletionsModel(MODEL, client))
