"""Recalls memories into a turn, and tells the tape when what was recalled or read has really changed."""

from collections.abc import Collection, Sequence
from typing import Any

from agentnb.engine.messages import Fact, Message, estimate_tokens
from agentnb.engine.run import Run
from agentnb.store.memory import MemoryEntry, Shelf, is_stored
from agentnb.tools.place import Place

RECALL_LIMIT, RECALL_TOKENS = 5, 400
_SHARE_OF_BEST = 0.35


def recall(place: Place, shelves: Sequence[Shelf], text: str, skip: Collection[str] = ()) -> list[MemoryEntry]:
    """The entries that bear on the text, within a token budget. A long one is shortened to fit."""
    chosen: list[MemoryEntry] = []
    for shelf in shelves:
        found = place.search(shelf, text, RECALL_LIMIT + len(skip), or_common=False)
        found = [entry for entry in found if entry.id not in skip]
        chosen += [entry for entry in found if entry.relevance >= _SHARE_OF_BEST * found[0].relevance]
    room, kept = RECALL_TOKENS, []
    for entry in chosen[:RECALL_LIMIT]:
        if (size := estimate_tokens(entry.fact().text)) <= room:
            kept.append(entry)
            room -= size
    return kept


def as_recorded(run: Run, shelves: Sequence[Shelf]) -> None:
    """After a replay, report the memories that the model really saw, not those stored since."""
    if run.replayed_needs is not None:
        ids = run.replayed_needs.get(StoredCondition.name, ())
        run.recalled = [entry for entry_id in ids for shelf in shelves if (entry := shelf.get(entry_id))]


class StoredCondition:
    """What an agent stored after the recording does not count, or a notebook could never replay its own first cell."""

    name = "stored"

    def __init__(self, place: Place) -> None:
        self._place = place

    def capture(self, asked: Sequence[Message], whole: Sequence[Message]) -> list[str]:
        return list(dict.fromkeys(fact.id for fact in _facts(asked)))

    def differs(self, recorded: Any, when: float, asked: Sequence[Message]) -> str | None:
        then, now = set(recorded or ()), _facts(asked)
        if any(fact.id not in then and (fact.agent_stored_at or 0) < when for fact in now):
            return "a memory, note or job that was added"
        if any(not is_stored(self._place.database, gone) for gone in then - {fact.id for fact in now}):
            return "a memory, note or job that was edited or forgotten"
        return None


def _facts(messages: Sequence[Message]) -> list[Fact]:
    return [fact for message in messages for fact in message.facts if fact.kind == "stored"]
