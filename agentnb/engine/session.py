"""A conversation, kept as a log of small changes so that saving a step costs the same however long it is."""

import os
import threading
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from agentnb.engine.errors import StoreError
from agentnb.engine.messages import Json, Message, ToolCall

FORMAT_VERSION = 1


def unanswered(call: ToolCall, why: str = "The run was interrupted, and this call may not have finished.") -> Message:
    return Message("tool", why, call_id=call.id, name=call.name, status="interrupted", key="interrupted")


@dataclass
class Turn:
    """One prompt and everything that answered it."""

    id: str
    messages: list[Message] = field(default_factory=list)
    spent: int = 0
    """Tokens that were new in this turn."""
    context: int = 0
    """Tokens in its last request and reply, which the next request sends again."""
    tool_calls: int = 0
    endpoint: str = ""
    taped: tuple[str, list[Message]] | None = field(default=None, compare=False)
    """The tape's hash of the finished turn, and its messages with images. It is kept so that each is hashed once."""

    def open_calls(self) -> tuple[ToolCall, ...]:
        for answered, message in enumerate(reversed(self.messages)):
            if message.role != "tool":
                return message.calls[answered:]
        return ()

    def closed(self) -> list[Message]:
        """The messages, completed so that any provider accepts them even if the run was killed."""
        last = self.messages[-1]
        if last.role == "assistant" and not last.calls:
            return self.messages
        stopped = Message("assistant", "(I have not answered this.)", key="stopped")
        return [*self.messages, *map(unanswered, self.open_calls()), stopped]


@dataclass(frozen=True)
class Compaction:
    """How requests are shortened: `summary` stands for the first `turns` turns, then `shrunk` results are brief."""

    summary: str = ""
    turns: int = 0
    shrunk: int = 0


class Session:
    """The turns of a conversation. Every change is a record that can be applied twice, and by any worker."""

    def __init__(self, session_id: str | None = None) -> None:
        self.session_id = str(uuid.uuid4()) if session_id is None else session_id
        self.system_prompt = ""
        self.turns: list[Turn] = []
        self.compaction = Compaction()
        self.spent = 0
        self.tool_calls = 0
        self.reset_at = (0, 0)
        self.call_ids: set[str] = set()
        self.unsaved: list[Json] = []
        self.cursor: Any = 0
        """How far a store has read its log."""
        self.lock = threading.RLock()
        self._positions: dict[str, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Session.from_dict, (self.to_dict(),)

    def position(self, turn_id: str | None) -> int:
        """Where a turn stands, or where a new one would."""
        return self._positions.get(turn_id or "", len(self.turns))

    def history(self) -> list[Json]:
        """Every message, in OpenAI's format."""
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        return system + [message.to_openai() for turn in self.turns for message in turn.closed()]

    @property
    def messages(self) -> list[Json]:
        return self.history()

    def begin(self, message: Message, turn_id: str | None = None) -> Turn:
        """Start a turn. One with the same id is replaced where it stands."""
        turn_id = turn_id or os.urandom(8).hex()
        self.change({"turn": turn_id, "at": 0, "message": message})
        return self.turns[self._positions[turn_id]]

    def add(self, turn: Turn, message: Message) -> None:
        self.change({"turn": turn.id, "at": len(turn.messages), "message": message})

    def count(self, turn: Turn, spent: int, context: int, tool_calls: int, endpoint: str) -> None:
        self.change({"turn": turn.id, "counts": [turn.spent + spent, context, turn.tool_calls + tool_calls, endpoint]})

    def drop(self, turn_id: str) -> None:
        self.change({"turn": turn_id, "drop": True})

    def restore(self, turn: Turn) -> None:
        """Put back a turn that was replaced."""
        for record in _records(turn):
            self.change(record)

    def clear(self) -> None:
        for turn in self.turns[::-1]:
            self.drop(turn.id)

    def change(self, record: Json) -> None:
        with self.lock:
            self.apply(record)
            self.unsaved.append(record)

    def apply(self, record: Json) -> None:
        if "turn" in record:
            self._apply_to_turn(record, self.position(record["turn"]))
        elif "compaction" in record:
            self._apply_compaction(record["compaction"], record["through"])
        elif "reset" in record:
            self.reset_at = tuple(record["reset"])
        elif "session" not in record:
            self.system_prompt = record["system"]

    def compact(self, compaction: Compaction) -> None:
        self.change(self._compaction_record(compaction))

    def _compaction_record(self, compaction: Compaction) -> Json:
        through = self.turns[compaction.turns - 1].id if compaction.turns else None
        return {"compaction": asdict(compaction), "through": through}

    def _apply_compaction(self, values: Json, through: str | None) -> None:
        # Another worker may have numbered the turns differently. Its summary is then of no use here.
        if not values["turns"] or self._positions.get(through or "") == values["turns"] - 1:
            self.compaction = Compaction(**values)

    def _apply_to_turn(self, record: Json, position: int) -> None:
        known, starts = position < len(self.turns), record.get("at") == 0
        if known and (starts or "drop" in record):
            # A summary that covers the turn is stale, and so is the count of shortened results.
            kept = position >= self.compaction.turns
            self.compaction = replace(self.compaction, shrunk=0) if kept else Compaction()
        if starts and known:
            self.spent -= self.turns[position].spent
            self.tool_calls -= self.turns[position].tool_calls
        if starts:
            self.turns[position : position + 1] = [Turn(record["turn"])]
            self._positions[record["turn"]] = position
        elif not known:
            return
        turn = self.turns[position]
        if "message" in record:
            turn.messages[record["at"] :], turn.taped = [record["message"]], None
            self.call_ids.update([call.id for call in record["message"].calls])
        elif "counts" in record:
            self.spent += record["counts"][0] - turn.spent
            self.tool_calls += record["counts"][2] - turn.tool_calls
            turn.spent, turn.context, turn.tool_calls, turn.endpoint = record["counts"]
        else:
            del self.turns[position], self._positions[turn.id]
            self._positions.update((later.id, index) for index, later in enumerate(self.turns[position:], position))

    def to_dict(self) -> Json:
        """The whole session as JSON-ready data, for a store of your own."""
        records = [record for turn in self.turns for record in _records(turn)]
        records += [{"system": self.system_prompt}, {"reset": self.reset_at}, self._compaction_record(self.compaction)]
        return {"v": FORMAT_VERSION, "session_id": self.session_id, "records": list(map(encode, records))}

    @classmethod
    def from_dict(cls, data: Json) -> "Session":
        if data["v"] > FORMAT_VERSION:
            raise StoreError(f"The session {data['session_id']!r} is from a newer agentnb. Upgrade to open it.")
        session = cls(data["session_id"])
        for record in data["records"]:
            session.apply(decode(record))
        return session


def _records(turn: Turn) -> Iterable[Json]:
    yield from ({"turn": turn.id, "at": at, "message": message} for at, message in enumerate(turn.messages))
    yield {"turn": turn.id, "counts": [turn.spent, turn.context, turn.tool_calls, turn.endpoint]}


def encode(record: Json) -> Json:
    return {**record, "message": record["message"].to_dict()} if "message" in record else record


def decode(record: Json) -> Json:
    return {**record, "message": Message.from_dict(record["message"])} if "message" in record else record
