"""Decides whether a tool call may run, asking the user where that is needed."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentnb.engine import scope
from agentnb.engine.errors import ApprovalNeeded
from agentnb.engine.messages import Json, ToolCall, digest
from agentnb.engine.tool import ToolDef

QUESTION = "Run it? [y]es, yes for this [c]ell, [a]lways in this kernel, or no with a reason:"
_YES = ("y", "yes", "ok")

always_allowed: set[str] = set()
"""The tools that the user has allowed for the life of this process."""


@dataclass
class Decision:
    allowed: bool
    reason: str = ""
    arguments: Json | None = None


def ask(question: str, detail: str = "") -> str | None:
    answer: str | None = scope.call_back(scope.current().ask, question, detail)
    return answer


def confirm(question: str, otherwise: str, detail: str = "") -> None:
    """Go on only after a yes. `otherwise` says what did not happen, and how to allow it."""
    if (ask(f"{question} [y/N]", detail) or "").strip().lower() not in _YES:
        raise ApprovalNeeded(otherwise)


class Approver:
    """The approvals of one run, under a policy of ask, all or none."""

    how_to_allow = "Set AGENTNB_APPROVE=all, or give an approval callback."

    def __init__(self, policy: str = "ask", callback: Callable[[str, Json], Any] | None = None) -> None:
        self.policy = policy
        self.callback = callback
        self._refused: dict[str, Decision] = {}

    def decide(self, tool: ToolDef, call: ToolCall) -> Decision:
        if self.policy == "none":
            return Decision(False, "No tool that needs approval may run here.")
        is_allowed = self.policy == "all" or (tool.name in always_allowed and not self.callback)
        if is_allowed and not tool.warning:
            return Decision(True)
        if self.callback:
            verdict = scope.call_back(self.callback, call.name, call.arguments)
            return Decision(True, arguments=verdict) if isinstance(verdict, dict) else Decision(verdict is True)
        key = digest(call.name, call.arguments)
        decision = self._refused.get(key) or self._ask(tool, call)
        if not decision.allowed:
            self._refused[key] = decision
        return decision

    def describe(self, tool: ToolDef, call: ToolCall) -> str:
        """What the user reads before answering."""
        return f"The agent wants to call {call.name} with {json.dumps(call.arguments, ensure_ascii=False)}"

    def _ask(self, tool: ToolDef, call: ToolCall) -> Decision:
        detail = "\n".join(filter(None, [self.describe(tool, call), tool.warning]))
        answer = ask(QUESTION, detail)
        if answer is None:
            fix = tool.warning or self.how_to_allow
            raise ApprovalNeeded(f"The {call.name} tool needs approval, and there is nobody to ask. {fix}")
        word = answer.strip().lower()
        if word in ("a", "always"):
            always_allowed.add(tool.name)
        elif word in ("c", "cell"):
            self.policy = "all"
        elif word not in _YES:
            first, _, rest = answer.strip().replace(",", " ", 1).partition(" ")
            return Decision(False, rest.strip() if first.lower().rstrip(":.") in ("n", "no") else answer.strip())
        return Decision(True)
