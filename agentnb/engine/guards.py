"""The three guards that end a runaway loop."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agentnb.engine.errors import GuardTripped, SetupError
from agentnb.engine.messages import ToolCall

_canonical = json.JSONEncoder(sort_keys=True, default=str).encode


@dataclass(frozen=True)
class LoopGuards:
    """Limits on model replies per request, on tokens, and on repeats of one call within a request."""

    max_turns: int = 20
    max_tokens: int = 32_000
    repetition_threshold: int = 3

    def __post_init__(self) -> None:
        for name, least in (("max_turns", 1), ("max_tokens", 1), ("repetition_threshold", 2)):
            value = getattr(self, name)
            if not isinstance(value, int | float) or value < least:
                raise SetupError(f"{name} must be a number of at least {least}, not {value!r}.")


class Meter:
    """What one run has used of its guards. `tokens` starts at what the session has spent, if that counts."""

    def __init__(self, limits: LoopGuards, tokens: int = 0) -> None:
        self.limits = limits
        self.turns = 0
        self.tokens = tokens
        self.tripped: str | None = None
        self._calls: Counter[str] = Counter()

    def before_model(self) -> None:
        if self.turns >= self.limits.max_turns:
            self._trip("MaxTurns", f"No answer by model turn {self.turns}. Raise max_turns, or ask for less.")
        if self.tokens >= self.limits.max_tokens:
            self._trip(
                "Budget",
                f"{self.tokens:,} tokens are used, of {self.limits.max_tokens:,}. "
                "Raise max_tokens_budget, or call reset_guards() on a session.",
            )

    def count_calls(self, calls: Sequence[ToolCall]) -> list[int]:
        """How often each call has been made. Twins in one reply count once, since two dice rolls are no loop."""
        keys = [call.name + _canonical(call.arguments) for call in calls]
        self._calls.update(set(keys))
        for call, key in zip(calls, keys, strict=True):
            if self._calls[key] >= self.limits.repetition_threshold:
                self._trip(
                    "Repetition",
                    f"The model called {call.name} with the same arguments {self._calls[key]} times. "
                    "Reword the request, or try a stronger model.",
                )
        return [self._calls[key] for key in keys]

    def rows(self) -> list[tuple[str, int, int, bool]]:
        used = {
            "MaxTurns": (self.turns, self.limits.max_turns),
            "Budget": (self.tokens, self.limits.max_tokens),
            "Repetition": (max(self._calls.values(), default=0), self.limits.repetition_threshold),
        }
        return [(name, count, limit, name == self.tripped) for name, (count, limit) in used.items()]

    def _trip(self, name: str, reason: str) -> None:
        self.tripped = name
        raise GuardTripped(name, reason)
