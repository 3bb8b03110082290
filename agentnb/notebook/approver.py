"""Approval in a cell. It shows what code would change, and remembers a yes so that Run All need not ask."""

import textwrap
from types import ModuleType

from agentnb.engine.approval import Approver, Decision, always_allowed
from agentnb.engine.messages import Json, ToolCall, digest
from agentnb.engine.tool import ToolDef
from agentnb.notebook import python_code
from agentnb.store.folders import Approvals


class CellApprover(Approver):
    how_to_allow = "Add --yes to the cell, or set AGENTNB_APPROVE=all."

    def __init__(self, policy: str, prompt: str, namespace: Json, remembered: Approvals, already_run: set[str]) -> None:
        super().__init__(policy)
        self._prompt, self._namespace, self._remembered, self._already_run = prompt, namespace, remembered, already_run
        self._by_user = policy == "ask"
        self.destination = "Its output goes back to the model."
        self._host = ""

    def sends_to(self, host: str | None) -> None:
        """Say where the model is, once one is asked. A yes for one host is no yes for another."""
        self.destination = f"Its output goes to {host or 'the model on this machine'}."
        self._host = host or ""

    def _key(self, call: ToolCall) -> str:
        return digest("python", self._prompt, call.arguments)

    def _for_host(self, key: str) -> str:
        return digest(key, self._host) if self._host else key

    def decide(self, tool: ToolDef, call: ToolCall) -> Decision:
        if tool.language != "python":
            return super().decide(tool, call)
        key, is_contained = self._key(call), not python_code.visibly_writes(call.arguments["code"])
        asks = self.policy == "ask" and tool.name not in always_allowed
        is_remembered = (
            asks and is_contained and key not in self._already_run and self._for_host(key) in self._remembered
        )
        decision = Decision(True) if is_remembered else super().decide(tool, call)
        if decision.allowed:
            self._already_run.add(key)
            if self._by_user and is_contained:
                for yes in {key, self._for_host(key)}:
                    self._remembered.add(yes)
        return decision

    def describe(self, tool: ToolDef, call: ToolCall) -> str:
        if tool.language != "python":
            return f"{super().describe(tool, call)}\n{self.destination}"
        code = call.arguments["code"]
        lines = ["The agent wants to run this in your kernel:", textwrap.indent(code, "    ", lambda _: True)]
        existing = [
            name
            for name in sorted(python_code.changed(code))
            if name in self._namespace and not isinstance(self._namespace[name], ModuleType)
        ]
        notes = [
            existing and f"It would overwrite {', '.join(existing)}.",
            python_code.visibly_writes(code) and "It may write to files, databases or the network.",
            self._key(call) in self._already_run and "This code already ran in this kernel.",
            self.destination,
        ]
        return "\n".join([*lines, " ".join(note for note in notes if isinstance(note, str))])
