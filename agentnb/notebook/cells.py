"""Follows the cells that the kernel runs: their ids and source, which failed, and which were deleted."""

import os
import re
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

_QUESTION = re.compile(r"(\s*(?:\w+\s*=\s*)?)%(agent|memory|project)\s+(\S.*\S\?)\s*")
_OURS = re.compile(r"\s*%%agent\b(?s:.*)|(\s*%agent\b.*)+\s*")


def keep_questions_literal(lines: list[str]) -> list[str]:
    """IPython takes any line that ends in ? for a call for help, even `%memory search what is x?`."""
    if not lines or lines[0].startswith("%%"):
        return lines
    found = [_QUESTION.fullmatch(line) for line in lines]
    return [
        f"{m[1]}get_ipython().run_line_magic({m[2]!r}, {m[3]!r})\n" if m else line
        for m, line in zip(found, lines, strict=True)
    ]


class Cells:
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell, self.folder = shell, os.getcwd()
        self.id: str | None = None
        self.times_run: Counter[str | None] = Counter()
        self.sources: deque[str] = deque(maxlen=200)
        self.failure: tuple[str, BaseException] | None = None
        self.deleted: set[str] = set()
        self.turns_made: dict[str, int] = {}
        """How many turns each cell made when it last ran to its end. A deleted cell makes none."""
        self.when_idle: deque[Callable[[], object]] = deque()
        self._raw, self._asked, self._depth = "", 0, 0
        # The cells that ran before the extension was loaded can be attached too.
        self.sources.extend(source for source in getattr(shell.history_manager, "input_hist_raw", [])[1:-1] if source)
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)

    def close(self) -> None:
        self.shell.events.unregister("pre_run_cell", self._before)
        self.shell.events.unregister("post_run_cell", self._after)

    @property
    def is_running(self) -> bool:
        return self._depth > 0

    def _before(self, info: Any) -> None:
        self._depth += 1
        self._raw = info.raw_cell
        if self._depth > 1:
            return
        self.id, self._asked = info.cell_id, 0
        self.times_run[self.id] += 1
        deleted = getattr(self.shell, "parent_header", {}).get("metadata", {}).get("deletedCells") or ()
        self.deleted = {*self.deleted, *deleted} - {self.id}
        self.turns_made |= dict.fromkeys(deleted, 0)
        self.turns_made.pop(self.id or "", None)

    def _after(self, result: Any) -> None:
        self._depth = max(0, self._depth - 1)
        source = result.info.raw_cell if result and result.info else ""
        if self.id and result and result.success and not self.is_running:
            self.turns_made[self.id] = self._asked
        if source.strip() and not _OURS.fullmatch(source):
            self.sources.append(source)
            if isinstance(error := result.error_before_exec or result.error_in_exec, Exception):
                self.failure = source, error
        while self.when_idle and not self.is_running:
            self.when_idle.popleft()()

    def next_turn_id(self) -> str:
        """A rerun gives the same ids in the same order. Without a cell id, every turn is new."""
        self._asked += 1
        return f"{self.id or os.urandom(8).hex()}#{self._asked}"

    def literal_body(self, body: str) -> str:
        """The body as it was typed. IPython strips pasted >>> prompts from the one that it passes on."""
        first, _, rest = self._raw.lstrip().partition("\n")
        return rest if first.startswith("%%agent") and not self._asked else body
