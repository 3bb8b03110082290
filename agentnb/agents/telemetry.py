"""Tokens, cost, latency and errors by session. It is kept in memory and sent nowhere."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from agentnb.engine.events import Event, Listener, ModelFailed, ModelFinished, Summarised, ToolFinished
from agentnb.engine.messages import Json
from agentnb.engine.model import Usage


@dataclass
class _Tally:
    usages: list[Usage] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    replayed: int = 0
    tool_calls: int = 0
    errors: int = 0

    def record(self, event: Event) -> None:
        match event:
            case ModelFinished(reply) if reply.recorded:
                self.replayed += 1
            case ModelFinished(reply) | Summarised(reply):
                self.usages.append(reply.usage)
                self.seconds.append(reply.seconds)
            case ToolFinished(_, result):
                self.tool_calls += 1
                self.errors += result.status == "error"
            case ModelFailed(error):
                self.errors += isinstance(error, Exception)

    def summary(self) -> Json:
        total, seconds = Usage.total(self.usages), sorted(self.seconds)
        return {
            "requests": len(self.usages),
            "replayed": self.replayed,
            **vars(total),
            "tool_calls": self.tool_calls,
            "errors": self.errors,
            "mean_seconds": statistics.fmean(seconds) if seconds else None,
            "median_seconds": statistics.median(seconds) if seconds else None,
            "p95_seconds": seconds[len(seconds) * 95 // 100] if seconds else None,
        }


COLUMNS = list(_Tally().summary())


class Telemetry:
    """Replayed replies cost nothing, so they are counted apart."""

    def __init__(self) -> None:
        self._sessions = defaultdict[str, _Tally](_Tally)

    def listener(self, session_id: str) -> Listener:
        return self._sessions[session_id].record

    def summary(self) -> dict[str, Json]:
        return {session_id: tally.summary() for session_id, tally in self._sessions.items()}
