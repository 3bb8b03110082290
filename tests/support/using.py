"""Runs one tool through a real agent, as a model would."""

from agentnb import ScriptedModel, ToolCall


def use(agent, name, /, **arguments):
    """The trace row of the call."""
    agent.model = ScriptedModel([ToolCall(name, arguments), "Done."])
    (getattr(agent, "chat_sync", None) or getattr(agent, "run_sync", None) or agent.chat)("Go")
    return agent.last_run.steps[1]
