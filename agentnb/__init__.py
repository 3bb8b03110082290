"""An LLM agent inside a live Jupyter notebook. Load it with `%load_ext agentnb`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentnb.agents.agent import Agent as Agent
    from agentnb.agents.agent_session import AgentSession as AgentSession
    from agentnb.agents.chain import Chain as Chain
    from agentnb.agents.prompt_builder import PromptBuilder as PromptBuilder
    from agentnb.agents.pup import Pup as Pup
    from agentnb.agents.pup_answer import PupError as PupError
    from agentnb.agents.registry import ToolRegistry as ToolRegistry
    from agentnb.agents.smart import SmartAgent as SmartAgent
    from agentnb.agents.smart import SmartAgentMode as SmartAgentMode
    from agentnb.agents.step import Step as Step
    from agentnb.engine.errors import AgentnbError as AgentnbError
    from agentnb.engine.errors import ApprovalNeeded as ApprovalNeeded
    from agentnb.engine.errors import GuardTripped as GuardTripped
    from agentnb.engine.errors import ModelError as ModelError
    from agentnb.engine.errors import SetupError as SetupError
    from agentnb.engine.errors import StoreError as StoreError
    from agentnb.engine.errors import TapeMiss as TapeMiss
    from agentnb.engine.errors import ToolError as ToolError
    from agentnb.engine.guards import LoopGuards as LoopGuards
    from agentnb.engine.messages import Image as Image
    from agentnb.engine.messages import Message as Message
    from agentnb.engine.messages import ToolCall as ToolCall
    from agentnb.engine.model import Capabilities as Capabilities
    from agentnb.engine.model import Reply as Reply
    from agentnb.engine.model import Request as Request
    from agentnb.engine.model import Usage as Usage
    from agentnb.engine.run import Run as Run
    from agentnb.engine.session import Session as Session
    from agentnb.engine.settings import configure as configure
    from agentnb.engine.tool import ToolDef as ToolDef
    from agentnb.models.provider import LLMProvider as LLMProvider
    from agentnb.models.scripted import ScriptedModel as ScriptedModel
    from agentnb.notebook.widgets.chat import ChatBox as ChatBox
    from agentnb.notebook.widgets.memory import MemoryTable as MemoryTable
    from agentnb.notebook.widgets.panel import Panel as Panel
    from agentnb.notebook.widgets.pickers import ModelPicker as ModelPicker
    from agentnb.notebook.widgets.pickers import ProjectPicker as ProjectPicker
    from agentnb.notebook.widgets.trace import GuardMeters as GuardMeters
    from agentnb.notebook.widgets.trace import TraceExplorer as TraceExplorer
    from agentnb.store.memory import MemoryEntry as MemoryEntry
    from agentnb.store.projects import ProjectContext as ProjectContext
    from agentnb.store.sessions import DiskSessionStore as DiskSessionStore
    from agentnb.store.sessions import InMemorySessionStore as InMemorySessionStore
    from agentnb.store.sessions import RedisSessionStore as RedisSessionStore
    from agentnb.store.sessions import SessionStore as SessionStore
    from agentnb.tools.function import BaseTool as BaseTool
    from agentnb.tools.skills import Skill as Skill

__version__ = "0.1.0"

# Each name is imported when it is first used, so that loading the extension costs almost nothing.
_NAMES_IN = {
    "agents.agent": "Agent",
    "agents.agent_session": "AgentSession",
    "agents.chain": "Chain",
    "agents.prompt_builder": "PromptBuilder",
    "agents.pup": "Pup",
    "agents.pup_answer": "PupError",
    "agents.registry": "ToolRegistry",
    "agents.smart": "SmartAgent SmartAgentMode",
    "agents.step": "Step",
    "engine.errors": "AgentnbError ApprovalNeeded GuardTripped ModelError SetupError StoreError TapeMiss ToolError",
    "engine.guards": "LoopGuards",
    "engine.messages": "Image Message ToolCall",
    "engine.model": "Capabilities Reply Request Usage",
    "engine.run": "Run",
    "engine.session": "Session",
    "engine.settings": "configure",
    "engine.tool": "ToolDef",
    "models.provider": "LLMProvider",
    "models.scripted": "ScriptedModel",
    "notebook.widgets.panel": "Panel ChatBox TraceExplorer GuardMeters MemoryTable ProjectPicker ModelPicker",
    "store.memory": "MemoryEntry",
    "store.projects": "ProjectContext",
    "store.sessions": "DiskSessionStore InMemorySessionStore RedisSessionStore SessionStore",
    "tools.function": "BaseTool",
    "tools.skills": "Skill",
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names.split()}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'agentnb' has no attribute {name!r}")
    return getattr(importlib.import_module(f"agentnb.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    importlib.import_module("agentnb.notebook.magics").load(shell)
