"""Recordings of real providers. They are third-party data, so this runs only where a folder of them is at hand."""

import json
import os
from pathlib import Path

import pytest

from agentnb import Message, ModelError, Request
from agentnb.models.call_repair import repair_calls
from agentnb.models.endpoints import COMPATIBLE
from agentnb.models.reply_text import LiveText
from agentnb.models.wire.anthropic import AnthropicProvider
from agentnb.models.wire.base import Address
from agentnb.models.wire.chat import ChatProvider
from agentnb.models.wire.ollama import OllamaProvider
from agentnb.models.wire.responses import ResponsesProvider
from tests.support.helpers import ROOT
from tests.support.server import Raw

FOLDER = Path(os.environ.get("WIRE_RECORDINGS") or ROOT.parent / "shared" / "data" / "wire")
PROTOCOLS = {
    "openai-chat": ChatProvider,
    "openai-responses": ResponsesProvider,
    "anthropic": AnthropicProvider,
    "ollama-native": OllamaProvider,
}


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.json")), ids=lambda file: file.stem)
def test_a_recording_parses_however_its_bytes_are_split(server, file):
    recording = json.loads(file.read_bytes())
    expected = recording["expect"]
    for seed in (None, 1, 2):
        server.script = lambda _, seed=seed: Raw(
            recording["body"], recording["status"], recording["content_type"], split_seed=seed
        )
        provider = PROTOCOLS[recording["api"]](Address("m", "m", COMPATIBLE, server.root))
        request, stream = Request("", [Message("user", "Hi")]), LiveText(lambda _: None, hold_calls=False)
        if expected["error"]:
            with pytest.raises(ModelError) as caught:
                provider.complete(request, stream)
            assert ("context" in file.stem) == (type(caught.value).__name__ == "ContextOverflow")
            assert ("429" in file.stem) == caught.value.temporary
            continue
        reply = provider.complete(request, stream)
        assert reply.text == expected["text"]
        calls = repair_calls(reply.calls, {}, cut_off=False)
        assert [{"name": call.name, "arguments": call.arguments} for call in calls] == expected["tool_calls"]
