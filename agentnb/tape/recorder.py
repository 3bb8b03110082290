"""Replays and records the steps of one turn."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from agentnb.engine.errors import TapeMiss
from agentnb.engine.messages import Image, Json, Message, ToolCall, digest
from agentnb.engine.model import Reply, Usage
from agentnb.engine.secrets import redact
from agentnb.engine.session import Session, Turn
from agentnb.engine.tool import ToolResult
from agentnb.tape.file import Tape
from agentnb.tape.normalise import normalise

USED_LOG_VARIABLE = "AGENTNB_TAPE_LOG"
"""Names a file that collects the ids of the entries that are replayed, which is how a tape is pruned."""
_PART_NAMES = {
    "instructions": "the instructions",
    "tools": "the tools",
    "schema": "the schema",
    "sampling": "the sampling settings",
    "history": "the earlier turns",
    "variables": "a variable that the prompt names",
    "replies": "an earlier reply",
    "results": "a tool's result",
    "count": "the number of times that it was asked",
}


class Condition(Protocol):
    """Something that a reply rests on, and that is checked apart from the key."""

    name: str

    def capture(self, asked: Sequence[Message], whole: Sequence[Message]) -> Any:
        """What must hold for the reply to `asked`, given as much of the `whole` turn as is known."""

    def differs(self, recorded: Any, when: float, asked: Sequence[Message]) -> str | None: ...


@dataclass(frozen=True)
class Deck:
    """The tape in use, the private one that it copies from, and whether a miss is an error."""

    tape: Tape
    private: Tape | None = None
    replay_only: bool = False
    is_private: bool = False

    def replies(self, name: str, value: str) -> Iterator[tuple[Tape, Json]]:
        """The recorded replies with this key or topic."""
        for tape in filter(None, (self.tape, self.private)):
            yield from ((tape, entry) for entry in tape.find(name, value) if "reply" in entry)


@dataclass
class Recorder:
    deck: Deck
    session: Session
    turn: Turn
    parts: dict[str, str]
    """Hashes of what the whole turn was given: instructions, tools, schema and sampling."""
    model: str | None
    """The model that the user has named. Without one, any model's reply will do."""
    server: str | None
    """A hash of the address that the user has named, if any."""
    conditions: Sequence[Condition] = ()
    fresh: bool = False
    sampled: bool = False
    project: str | None = None
    step_name: str = ""
    first_needs: Json | None = field(default=None, init=False)
    """What the first step's recording rested on, if it was replayed."""
    difference: str | None = field(default=None, init=False)
    """Why the first miss was one, if the tape holds the same prompt."""

    def __post_init__(self) -> None:
        earlier = [turn.taped or _hash_turn(turn) for turn in self.session.turns[: self.session.position(self.turn.id)]]
        self.parts = {**self.parts, "history": digest([key for key, _ in earlier])}
        self._earlier_with_images = [message for _, messages in earlier if messages for message in messages]
        self._held: list[tuple[Json, int]] = []
        self._kept: list[tuple[Json, int]] = []
        self._request: Json = {}
        # Entries are dated by the start of their turn, so what the turn itself stores counts as stored after them.
        self._started = time.time()

    def replay(self) -> Reply | None:
        self._request = request = self._describe()
        if self.fresh and not self.deck.replay_only:
            return None
        for tape, entry in self._matches(request["key"]):
            try:
                reply = _reply(entry)
            except (LookupError, TypeError):
                raise TapeMiss(
                    f"The entry {entry['id']} in {tape.path} has been edited, and is no longer a reply."
                ) from None
            self._use(tape, entry)
            if len(self.turn.messages) == 1:
                self.first_needs = entry["needs"]
            return reply
        difference = self._nearest_difference(request)
        if self.deck.replay_only:
            raise self._miss(difference)
        self.difference = self.difference or difference
        return None

    def _miss(self, difference: str | None) -> TapeMiss:
        step = self.step_name or f"model step {sum(message.role == 'assistant' for message in self.turn.messages) + 1}"
        why = f"differs from the recording in {difference}" if difference else "was never recorded with this prompt"
        return TapeMiss(
            f"{self.deck.tape.path.name} has no reply for {step}: it {why}. "
            "Run once with AGENTNB_TAPE_MODE=auto to record it."
        )

    def has_reply(self) -> bool:
        """Whether `replay` would find a reply now. Nothing is counted or copied."""
        return any(self._matches(self._describe()["key"]))

    def hold(self, reply: Reply) -> None:
        calls = [{name: value for name, value in vars(call).items() if value} for call in reply.calls]
        said = {"text": reply.text, "calls": calls, "reasoning": reply.reasoning, "rejection": reply.rejection}
        entry = self._entry(self._request) | {"model": reply.model, "endpoint": reply.endpoint}
        entry["reply"] = {name: value for name, value in said.items() if value} | {"finish": reply.finish}
        entry |= {"usage": vars(reply.usage), "seconds": round(reply.seconds, 2)}
        if self.server:
            entry["server"] = self.server
        if images := self._images(reply.saw_images):
            entry["images"] = images
        asked = list(self.turn.messages)
        entry["needs"] = self._needs(asked, [*asked, Message("assistant", reply.text, calls=tuple(reply.calls))])
        self._held.append((entry, len(asked)))

    def keep(self) -> None:
        self.deck.tape.add(*[entry for entry, _ in self._held])
        self._kept += self._held
        self._held = []

    def close(self) -> None:
        """A later step may name more variables. Earlier entries are then written again, with what they rest on."""
        for entry, length in self._kept[:-1]:
            whole = self.turn.messages
            if "reply" in entry and (needs := self._needs(whole[:length], whole)) != entry["needs"]:
                self.deck.tape.add(entry | {"needs": needs})

    def read_world(self, call: ToolCall, run: Callable[[], ToolResult]) -> tuple[ToolResult, bool]:
        key = digest(self._request["key"], len(self.turn.messages), call.name, call.arguments)
        recorded = next(self.deck.tape.find("key", key), None)
        if self.deck.replay_only:
            if recorded is None:
                raise TapeMiss(f"{self.deck.tape.path.name} has no result for this call of {call.name}.")
            self._use(self.deck.tape, recorded)
            text, status, urls = recorded["result"]
            return ToolResult(text, status, tuple(map(Image, urls))), True
        result = run()
        seen = [redact(result.text), result.status, [image.url for image in result.images]]
        if recorded is None or recorded["result"] != seen:
            self._held.append((self._entry({"key": key, "topic": call.name}) | {"result": seen}, 0))
        return result, False

    def _describe(self) -> Json:
        prompt, *steps = self.turn.messages
        parts = dict(self.parts)
        if steps:
            parts["replies"] = digest([_identity(message) for message in steps if message.role != "tool"])
            parts["results"] = digest([_identity(message) for message in steps if message.role == "tool"])
        topic = topic_of(prompt, len(steps))
        key = digest(topic, parts)
        if self.sampled:
            with self.deck.tape.lock:
                self.deck.tape.asked[key] += 1
                parts["count"] = str(self.deck.tape.asked[key])
            key = digest(topic, parts)
        return {"key": key, "topic": topic, "parts": {name: value[:6] for name, value in parts.items()}}

    def _entry(self, request: Json) -> Json:
        now = self._started
        entry = {**request, "id": os.urandom(6).hex(), "at": now, "date": time.strftime("%Y-%m-%d", time.gmtime(now))}
        return entry | {"project": digest(self.project)} if self.project else entry

    def _needs(self, asked: Sequence[Message], whole: Sequence[Message]) -> Json:
        return {condition.name: need for condition in self.conditions if (need := condition.capture(asked, whole))}

    def _images(self, from_tools_too: bool) -> list[Any] | None:
        messages = [message for message in self._earlier_with_images + self.turn.messages if message.images]
        urls = [
            image.url for message in messages if from_tools_too or message.role == "user" for image in message.images
        ]
        return [from_tools_too, digest(urls)] if urls else None

    def _matches(self, key: str) -> Iterator[tuple[Tape, Json]]:
        """Replay mode takes a reply to other images, since plots differ by machine, but only as a last resort."""
        for compare_images in (True, False) if self.deck.replay_only else (True,):
            for tape, entry in self.deck.replies("key", key):
                if not self._objections(tape, entry, compare_images):
                    yield tape, entry

    def _objections(self, tape: Tape, entry: Json, compare_images: bool) -> list[str]:
        found = [
            condition.differs(entry.get("needs", {}).get(condition.name), entry["at"], self.turn.messages)
            for condition in self.conditions
        ]
        served = entry.get("model", "")
        if self.model not in (None, served) and not (self.model == "local" and served.startswith("local:")):
            found.append(f"the model (it was {served})")
        if self._is_another_server(tape, entry.get("server")):
            found.append("the server's address")
        if compare_images and entry.get("images") != self._images(entry.get("images", [False])[0]):
            found.append("an image")
        return list(filter(None, found))

    def _is_another_server(self, tape: Tape, recorded: str | None) -> bool:
        """A file goes to other machines, where no address may be set, and a test replays whatever is set."""
        if recorded == self.server or self.deck.replay_only:
            return False
        is_private = self.deck.is_private or tape is self.deck.private
        return bool(self.model or self.server if is_private else recorded and self.server)

    def _nearest_difference(self, request: Json) -> str | None:
        candidates = []
        for tape, entry in self.deck.replies("topic", request["topic"]):
            then, now = entry.get("parts", {}), request["parts"]
            changed = [label for name, label in _PART_NAMES.items() if then.get(name) != now.get(name)]
            candidates.append(changed + self._objections(tape, entry, not self.deck.replay_only))
        nearest = min(candidates, key=len, default=[])
        return " and ".join(nearest) or None

    def _use(self, tape: Tape, entry: Json) -> None:
        if tape is not self.deck.tape:
            self.deck.tape.add(entry)
        if log := os.environ.get(USED_LOG_VARIABLE):
            with open(log, "a", encoding="utf-8") as file:
                file.write(entry["id"] + "\n")


def topic_of(prompt: Message, steps: int = 0) -> str:
    """What all recordings of one step of one prompt share."""
    return digest(_identity(prompt), steps)


def _hash_turn(turn: Turn) -> tuple[str, list[Message]]:
    messages = turn.closed()
    turn.taped = digest(list(map(_identity, messages))), [message for message in messages if message.images]
    return turn.taped


def _identity(message: Message) -> Any:
    if message.role == "assistant":
        # Call ids are left out, since servers make them up.
        return message.key or [message.text, [(call.name, call.arguments) for call in message.calls]]
    text = message.text if message.key is None else message.key
    return [message.status, normalise(text)] if message.role == "tool" else [text, len(message.images)]


def _reply(entry: Json) -> Reply:
    said = entry["reply"]
    reply = Reply(
        **(said | {"calls": [ToolCall(**call) for call in said.get("calls", ())]}), usage=Usage(**entry["usage"])
    )
    reply.model, reply.endpoint = entry["model"], entry["endpoint"]
    reply.seconds, reply.recorded = entry["seconds"], entry["date"]
    return reply
