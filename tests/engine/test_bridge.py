"""Synchronous and async code, in every nesting."""

import asyncio
import threading

import pytest

from agentnb import Agent, AgentSession, Pup, ScriptedModel, ToolCall


def uses(name, **arguments):
    return ScriptedModel(
        lambda request: request.messages[-1].text if request.messages[-1].role == "tool" else ToolCall(name, arguments)
    )


def test_async_tools_and_callbacks_run_on_the_callers_loop():
    seen = []

    async def where():
        seen.append(asyncio.get_running_loop())

    async def main():
        on_start = {"on_tool_start": lambda *_: seen.append(asyncio.get_running_loop())}
        await Agent(uses("where"), tools=[where]).chat("Go", callbacks=on_start)
        return asyncio.get_running_loop()

    assert [asyncio.run(main())] * 2 == seen


def test_a_blocking_tool_does_not_block_the_loop():
    released = threading.Event()

    def wait():
        return released.wait(10)

    async def main():
        asyncio.get_running_loop().call_later(0.1, released.set)
        return await AgentSession(model=uses("wait"), tools=[wait]).achat("Go")

    assert asyncio.run(main()) == "true"


def test_sync_calls_nest_inside_async_tools():
    async def inner():
        return "deep"

    async def outer():
        return AgentSession(model=uses("inner"), tools=[inner]).chat("Go")

    async def main():
        agent = AgentSession(model=uses("outer"), tools=[outer])
        return agent.chat("Go"), await agent.achat("Go")

    assert asyncio.run(main()) == ("deep", "deep")


def test_many_nested_pups_do_not_deadlock():
    everyone = threading.Barrier(60, timeout=20)
    inner = Pup("Meet.", "inner", model=ScriptedModel(lambda _: f"met {everyone.wait() >= 0}"))
    outer = Pup("Ask.", model=uses("inner", prompt="Hi"), tools=[inner])

    async def main():
        return await asyncio.gather(*[outer.run("Go") for _ in range(60)])

    assert asyncio.run(main()) == ["met True"] * 60


def test_a_tool_that_awaits_a_cancelled_task_has_failed_and_is_no_interrupt():
    async def fetch():
        task = asyncio.create_task(asyncio.sleep(60))
        task.cancel()
        await task

    agent = AgentSession(model=uses("fetch"), tools=[fetch])
    assert "cancelled" in agent.chat("Go") and "cancelled" in asyncio.run(agent.achat("Again"))


def test_cancelling_reaches_an_async_tool():
    async def main():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def slow():
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                cancelled.set()

        agent = AgentSession(model=uses("slow"), tools=[slow])
        task = asyncio.create_task(agent.achat("Go"))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return cancelled.is_set(), agent.last_run.trace.status.tolist()

    assert asyncio.run(main()) == (True, ["ok", "interrupted"])
