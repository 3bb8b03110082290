"""The typed parts of a conversation."""

import base64
import hashlib
import json
import mimetypes
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from agentnb.engine.errors import SetupError
from agentnb.engine.secrets import redact

Status = Literal["ok", "error", "denied", "interrupted"]
Json = dict[str, Any]

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGE_BYTES, IMAGE_TOKENS = 20_000_000, 800
_canonical = json.JSONEncoder(sort_keys=True, default=str, separators=(",", ":")).encode
_DIGITS = b"0123456789"


def digest(*parts: Any) -> str:
    """A 96-bit hash of JSON-like values, the same on every machine."""
    return hashlib.blake2b(_canonical(parts).encode(), digest_size=12).hexdigest()


def estimate_tokens(text: str) -> int:
    """A guess that errs high for prose. Many tokenizers spend a token on each digit."""
    data = text.encode(errors="replace")
    other = len(data.translate(None, _DIGITS))
    return other * 3 // 10 + len(data) - other


def clip(text: str, limit: int) -> str:
    """Keep the start and the end within about `limit` characters, and say what was left out."""
    if len(text) <= limit:
        return text
    head, tail = limit * 3 // 4, limit // 4
    return f"{text[:head]}\n[... {len(text) - head - tail:,} characters left out ...]\n{text[len(text) - tail :]}"


@dataclass(frozen=True)
class Image:
    """A picture, as a data URL or a web address that the provider fetches."""

    url: str

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str = "image/png") -> "Image":
        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}")

    @classmethod
    def from_file(cls, path: Path) -> "Image":
        media_type = mimetypes.guess_type(path.name)[0]
        if media_type not in IMAGE_TYPES or not path.is_file() or path.stat().st_size > MAX_IMAGE_BYTES:
            raise SetupError(f"{path} is not a PNG, JPEG, GIF or WebP file of at most 20 MB.")
        return cls.from_bytes(path.read_bytes(), media_type)

    def inline(self) -> tuple[str, str] | None:
        """The media type and base64 data, unless this is a web address."""
        head, found, data = self.url.partition(";base64,")
        return (head.removeprefix("data:"), data) if found and head.startswith("data:") else None


@dataclass(frozen=True)
class Fact:
    """A variable, a stored thing or an answer's form that the model was told of. The tape checks these apart."""

    kind: Literal["variable", "stored", "form"]
    id: str
    text: str = ""
    agent_stored_at: float | None = None


@dataclass
class ToolCall:
    name: str
    arguments: Any = field(default_factory=dict)
    """A provider may leave this as the model's raw text. The engine only sees a dict."""
    id: str = ""
    problem: str | None = None
    """Why the call cannot run, for the model to read."""


@dataclass
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    name: str = ""
    status: Status = "ok"
    facts: tuple[Fact, ...] = ()
    key: str | None = None
    """What the tape compares in place of the text, when the text is agentnb's wording or varies by machine."""
    opaque: Json | None = None
    """Reasoning and signatures that one provider, named under "provider", requires back."""
    _tokens: int = field(default=0, init=False, repr=False, compare=False)

    @property
    def tokens(self) -> int:
        if not self._tokens:
            calls = "".join([f"{call.name}{call.arguments}" for call in self.calls])
            self._tokens = (
                estimate_tokens(self.text + calls) + 6 + 12 * len(self.calls) + IMAGE_TOKENS * len(self.images)
            )
        return self._tokens

    def to_openai(self) -> Json:
        if self.role == "tool":
            return {"role": "tool", "tool_call_id": self.call_id, "content": self.text}
        message: Json = {"role": self.role, "content": self.text}
        if self.images:
            pictures = [{"type": "image_url", "image_url": {"url": image.url}} for image in self.images]
            message["content"] = [{"type": "text", "text": self.text}, *pictures]
        if self.calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
                }
                for call in self.calls
            ]
        return message

    def to_dict(self) -> Json:
        return {name: value for name, value in asdict(self).items() if value and name != "_tokens"}

    @classmethod
    def from_dict(cls, data: Json) -> "Message":
        parts: Json = {"images": Image, "calls": ToolCall, "facts": Fact}
        typed: Json = {name: tuple(kind(**item) for item in data[name]) for name, kind in parts.items() if name in data}
        return cls(**(data | typed))


Prompt = str | Sequence[Any] | Message


def user_message(prompt: Prompt) -> Message:
    """Read text, or a list of texts, images, image paths and OpenAI-style content parts."""
    if isinstance(prompt, Message):
        return prompt
    texts: list[str] = []
    images: list[Image] = []
    for part in prompt if isinstance(prompt, list | tuple) else [prompt]:
        match part:
            case str(text) | {"type": "text", "text": str(text)}:
                texts.append(text)
            case Image():
                images.append(part)
            case Path():
                images.append(Image.from_file(part))
            case {"image_url": {"url": str(url)}} | {"image_url": str(url)}:
                is_url = url.startswith(("data:", "http://", "https://"))
                images.append(Image(url) if is_url else Image.from_file(Path(url)))
            case _:
                raise SetupError(f"A prompt is text, or a list of texts and images, not {type(part).__name__}.")
    text = "\n\n".join(texts)
    if not text.strip() and not images:
        raise SetupError("The prompt is empty. Write a question or an instruction.")
    return Message("user", redact(text), tuple(images))
