"""Pydantic AI, with nothing stored. It takes part only without streaming."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from ..harness.workload import MODEL, QUESTION, lookup
from .client import openai_client


class PydanticAI:
    def __init__(self, model: OpenAIChatModel) -> None:
        self._agent = Agent(model, name="receptionist", tools=[lookup])

    async def run(self, conversation: str) -> str:
        return (await self._agent.run(QUESTION)).output


@asynccontextmanager
async def contend() -> AsyncIterator[PydanticAI]:
    async with openai_client() as client:
        yield PydanticAI(OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client)))
