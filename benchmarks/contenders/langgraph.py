"""LangChain's prebuilt agent on LangGraph, with the PostgreSQL checkpointer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import chain
from typing import Annotated, Any

from langchain.agents import AgentState, create_agent
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph.message import add_messages
from openai import DefaultAioHttpClient
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from ..harness.workload import API_KEY, MODEL, QUESTION, lookup
from .setup import SETUP


def _add_writes(messages: list[Any], writes: list[list[Any]]) -> Any:
    return add_messages(messages, list(chain.from_iterable(writes)))


class DeltaState(AgentState):
    """Stores each step's new messages in place of the whole list."""

    messages: Annotated[list[Any], DeltaChannel(_add_writes)]


class Graph:
    def __init__(self, saver: AsyncPostgresSaver) -> None:
        model = ChatOpenAI(
            model=MODEL,
            base_url=SETUP.model_url,
            api_key=API_KEY,
            use_responses_api=False,
            http_async_client=DefaultAioHttpClient(),
        )
        state = DeltaState if SETUP.contender == "langgraph-deltas" else None
        self._agent = create_agent(model, [lookup], checkpointer=saver, state_schema=state)

    async def run(self, conversation: str) -> str:
        arguments = {
            "input": {"messages": [{"role": "user", "content": QUESTION}]},
            "config": {"configurable": {"thread_id": conversation}},
            "durability": "sync",  # A step is committed before the next begins, as ours is.
        }
        if not SETUP.stream:
            return (await self._agent.ainvoke(**arguments))["messages"][-1].content
        events = self._agent.astream(**arguments, stream_mode=["messages", "values"])
        states = [state async for mode, state in events if mode == "values"]
        return states[-1]["messages"][-1].content


@asynccontextmanager
async def contend() -> AsyncIterator[Graph]:
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    pool = AsyncConnectionPool(SETUP.database_url, max_size=20, kwargs=options, open=False)
    async with pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        yield Graph(saver)
