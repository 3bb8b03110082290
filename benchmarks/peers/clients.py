"""The same two jobs in each library. Prints the client's CPU milliseconds per step or per row, in its best round.

Each peer keeps its client and its agent between runs wherever it can, and none streams. agentnb makes a new
AgentSession for every run, and streams.
"""

import asyncio
import contextlib
import io
import itertools
import sys
import time

from pydantic import BaseModel

JOB, LIBRARY, URL = sys.argv[1:]
STEPS, RUNS, ROWS, IN_FLIGHT, ROUNDS = 11, 20, 400, 16, 7
added, numbers = [], itertools.count()


def add(a: int, b: int) -> str:
    """Add two numbers.

    Args:
        a: The first.
        b: The second.
    """
    added.append(a)
    return f"sum={a + b}"


class Review(BaseModel):
    label: str
    stars: int


def loop_agentnb():
    from agentnb import AgentSession

    return lambda: AgentSession("Add.", "m", URL, tools=[add]).chat("Go")


def loop_chatlas():
    from chatlas import ChatOpenAICompletions

    chat = ChatOpenAICompletions(base_url=URL, model="m", api_key="none", system_prompt="Add.")
    chat.register_tool(add)
    return lambda: (chat.set_turns([]), chat.chat("Go", echo="none", stream=False))


def langchain_model():
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(base_url=URL, model="m", api_key="none")


def loop_langchain():
    from langchain.agents import create_agent

    agent = create_agent(langchain_model(), [add], system_prompt="Add.")
    return lambda: agent.invoke({"messages": [("user", "Go")]}, {"recursion_limit": 50})


def loop_local_agent_core():
    from local_agent_core import AgentSession

    schema = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}

    def run():
        agent = AgentSession("Add.", "m", URL)
        agent.tool("add", "Add two numbers.", schema)(add)
        agent.chat("Go")

    return run


def openai_agent(**more):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    return agents.Agent(
        "a",
        instructions="Add.",
        model=agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=URL, api_key="none")),
        **more,
    )


def loop_openai_agents():
    import agents

    agent = openai_agent(tools=[agents.function_tool(add)])
    return lambda: agents.Runner.run_sync(agent, "Go", max_turns=20)


def pydantic_agent(**more):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return Agent(
        OpenAIChatModel("m", provider=OpenAIProvider(base_url=URL, api_key="none")), instructions="Add.", **more
    )


def loop_pydantic_ai():
    agent = pydantic_agent(tools=[add])
    return lambda: agent.run_sync("Go")


def loop_smolagents():
    from smolagents import OpenAIServerModel, ToolCallingAgent, tool

    agent = ToolCallingAgent([tool(add)], OpenAIServerModel("m", URL, "none"), verbosity_level=-1)
    return lambda: agent.run("Go")


def texts():
    return [f"Review number {next(numbers)}" for _ in range(ROWS)]


def in_flight(ask):
    loop = asyncio.new_event_loop()

    async def main():
        slots = asyncio.Semaphore(IN_FLIGHT)

        async def one(text):
            async with slots:
                return await ask(text)

        return await asyncio.gather(*map(one, texts()))

    return lambda: loop.run_until_complete(main())


def rows_agentnb():
    from agentnb import Pup

    pup = Pup("Rate.", json_response=Review, model="m", base_url=URL)
    return lambda: list(pup.map(texts(), IN_FLIGHT).itertuples())


def rows_langchain():
    return in_flight(langchain_model().with_structured_output(Review).ainvoke)


def rows_openai_agents():
    import agents

    agent = openai_agent(output_type=Review)

    async def ask(text):
        return (await agents.Runner.run(agent, text)).final_output

    return in_flight(ask)


def rows_pydantic_ai():
    from pydantic_ai import NativeOutput

    agent = pydantic_agent(output_type=NativeOutput(Review))

    async def ask(text):
        return (await agent.run(text)).output

    return in_flight(ask)


work, rounds = globals()[f"{JOB}_{LIBRARY.replace('-', '_')}"](), []
with contextlib.redirect_stdout(io.StringIO()):
    for _ in range(ROUNDS):
        start = time.process_time()
        results = [work() for _ in range(RUNS)] if JOB == "loop" else work()
        rounds.append((time.process_time() - start) * 1000 / (RUNS * STEPS if JOB == "loop" else ROWS))
assert len(added) == ROUNDS * RUNS * 10 if JOB == "loop" else [row.stars for row in results] == [4] * ROWS
print(min(rounds))
