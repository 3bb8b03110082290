"""Estimates what a batch will cost, asks before a large bill, and holds the batch to its limit."""

from collections.abc import Sequence
from numbers import Real

from agentnb.agents.pup import Pup
from agentnb.agents.rows import Row
from agentnb.engine.approval import confirm
from agentnb.engine.errors import GuardTripped, SetupError
from agentnb.engine.messages import IMAGE_TOKENS, estimate_tokens
from agentnb.engine.model import Usage
from agentnb.models.provider import LLMProvider

ASK_ABOVE_ROWS = 200
_REPLY_TOKENS = 60


def _tokens(row: Row) -> int:
    return estimate_tokens(row) if isinstance(row, str) else estimate_tokens(row[0]) + IMAGE_TOKENS * len(row[1:])


class Spending:
    def __init__(self, pup: Pup, max_tokens: int | None, max_cost: float | None) -> None:
        if not all(limit is None or isinstance(limit, Real) for limit in (max_tokens, max_cost)):
            raise SetupError(f"max_tokens and max_cost must be numbers, not {max_tokens!r} and {max_cost!r}.")
        self.max_tokens, self.max_cost, self._is_agreed = max_tokens, max_cost, False
        self.is_limited = max_tokens is not None or max_cost is not None
        tools = "".join(str(tool.describe()) for tool in pup.tools)
        self._fixed = estimate_tokens(pup.instructions + pup.shape.instructions() + tools)
        self._requests = 2 if pup.tools else 1
        self.tokens, self.cost = 0, 0.0
        self._dearest = Usage(cost=0.0)
        self._provider: LLMProvider | None = None

    def estimate(self, texts: Sequence[Row]) -> Usage:
        read = sum(self._fixed + _tokens(text) for text in texts)
        usage = Usage(read * self._requests, _REPLY_TOKENS * len(texts) * self._requests)
        usage.cost = self._provider.cost(usage) if self._provider else None
        return usage

    def settle(self, provider: LLMProvider, new: Sequence[Row]) -> None:
        """Before the first row: a limit answers for the user, who is otherwise asked about a large hosted batch."""
        self._provider = provider
        if self.max_cost is not None and self.estimate(new[:1]).cost is None:
            raise SetupError(
                f"The price of {provider.name} is unknown, so max_cost cannot be held. "
                "Use max_tokens, or install the `prices` extra."
            )
        if provider.host and len(new) > ASK_ABOVE_ROWS and not self.is_limited and not self._is_agreed:
            usage = self.estimate(new)
            cost = "an unknown cost" if usage.cost is None else f"about ${usage.cost:,.2f}"
            bill = (
                f"{len(new):,} new rows would go to {provider.name}: "
                f"about {usage.input_tokens + usage.output_tokens:,} tokens, at {cost}."
            )
            confirm("Go ahead?", f"{bill} Nothing was sent. Pass max_tokens= or max_cost= to allow it.", bill)
            self._is_agreed = True

    def add(self, usage: Usage) -> None:
        self.tokens += usage.input_tokens + usage.output_tokens
        self.cost += usage.cost or 0
        self._dearest = max(self._dearest, usage, key=lambda one: one.input_tokens + one.output_tokens)

    def has_room(self, texts: Sequence[Row]) -> bool:
        """Whether these rows fit, each reckoned at its estimate or at the dearest row so far. The first goes alone."""
        if not self.tokens and len(texts) > 1:
            return False
        guess, dearest = self.estimate(texts), self._dearest
        tokens = max(
            guess.input_tokens + guess.output_tokens, (dearest.input_tokens + dearest.output_tokens) * len(texts)
        )
        cost = max(guess.cost or 0, (dearest.cost or 0) * len(texts))
        within_tokens = self.max_tokens is None or self.tokens + tokens <= self.max_tokens
        return within_tokens and (self.max_cost is None or self.cost + cost <= self.max_cost)

    def exhausted(self) -> GuardTripped:
        spent = f"{self.tokens:,} tokens" + (f" (${self.cost:,.4f})" if self.cost else "")
        return GuardTripped(
            "Budget",
            f"After {spent}, another row would pass the limit. `last_map` holds what was done; run again to go on.",
        )
