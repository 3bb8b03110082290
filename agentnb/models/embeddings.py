"""Sentence embeddings from MiniLM, computed on this machine."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentnb.engine.errors import require
from agentnb.engine.settings import Settings
from agentnb.models.local.files import fetch

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS, _BATCH = 256, 4


def _file(name: str) -> str:
    cached = require("huggingface_hub", "semantic").try_to_load_from_cache(REPOSITORY, name)
    if isinstance(cached, str):
        return cached
    Settings().refuse_if_local_only(f"The download of {REPOSITORY}")
    return str(fetch(REPOSITORY, name, "semantic"))


@cache
def _model() -> tuple[Any, Any]:
    runtime, tokenizers = require("onnxruntime", "semantic"), require("tokenizers", "semantic")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    # Spinning threads would take the cores from the search that follows, and from a local model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # With small batches and no plan for each shape, memory stays near that of the weights.
    options.enable_mem_pattern = False
    session = runtime.InferenceSession(_file("onnx/model.onnx"), options, providers=["CPUExecutionProvider"])
    tokenizer = tokenizers.Tokenizer.from_file(_file("tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MAX_TOKENS)
    return tokenizer.compile(), session


def embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """A unit vector for each text, from its first 256 tokens."""
    tokenizer, session = _model()
    tokens = [tokenizer.encode(text[: _MAX_TOKENS * 8].encode(errors="replace").decode()).ids for text in texts]
    order = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
    vectors = np.zeros((len(texts), 384), np.float32)
    for start in range(0, len(order), _BATCH):
        batch = order[start : start + _BATCH]
        ids = np.zeros((len(batch), len(tokens[batch[-1]])), np.int64)
        for row, index in enumerate(batch):
            ids[row, : len(tokens[index])] = tokens[index]
        mask = (ids > 0).astype(np.int64)
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0})[0]
        vectors[batch] = (states * mask[:, :, None]).sum(axis=1)
    unit: NDArray[np.float32] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit
