"""Turns a Llama-architecture safetensors folder into a Q8_0 GGUF file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from agentnb.engine.errors import SetupError

# llama.cpp splits text by a named rule. The wrong name gives a model that runs and writes nonsense,
# so only rules that can be recognised in tokenizer.json are accepted.
_PRE_TOKENIZERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}
_USE_GGUF = "Name a GGUF repository or file of this model instead."


def check_convertible(folder: Path) -> None:
    """Refuse from the small JSON files alone, so that no weights are fetched in vain."""
    config = _read(folder / "config.json")
    if config.get("model_type") != "llama" or config.get("rope_scaling") or config.get("attention_bias"):
        raise SetupError(f"Only plain Llama-architecture safetensors can be converted. {_USE_GGUF}")
    _pre_tokenizer(_read(folder / "tokenizer.json"))
    _chat_template(folder)


def convert(folder: Path, target: Path) -> None:
    """Write `target`, which appears whole or not at all."""
    check_convertible(folder)
    config = _read(folder / "config.json")
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    _write_shape(writer, config)
    _write_tokenizer(writer, folder, config)
    for name, weights in _tensors(folder, config):
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            kind = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


def _read(path: Path) -> Any:
    if not path.is_file():
        raise SetupError(f"The model has no {path.name}, so it cannot be converted. {_USE_GGUF}")
    return json.loads(path.read_bytes())


def _pre_tokenizer(tokenizer: dict[str, Any]) -> str:
    rule = tokenizer.get("pre_tokenizer") or {}
    steps = tuple(step.get("type") for step in rule.get("pretokenizers", [rule]))
    if steps not in _PRE_TOKENIZERS:
        raise SetupError(f"This model's tokenizer cannot be converted. {_USE_GGUF}")
    return _PRE_TOKENIZERS[steps]


def _chat_template(folder: Path) -> str:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text("utf-8")
    template = _read(folder / "tokenizer_config.json").get("chat_template")
    if not isinstance(template, str):
        raise SetupError("This model has no chat template. Name an instruction-tuned model.")
    return template


def _write_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config).get("rope_theta", 10_000))
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_vocab_size(config["vocab_size"])


def _write_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(folder / "tokenizer.json")
    settings = _read(folder / "tokenizer_config.json")
    tokens = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(tokens)
    for token, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = token, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(int(np.ravel(config["eos_token_id"])[-1]))
    writer.add_add_bos_token(bool(settings.get("add_bos_token")))
    writer.add_chat_template(_chat_template(folder))


def _tensors(folder: Path, config: dict[str, Any]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = config["num_attention_heads"]
    rotary = {"q_proj": heads, "k_proj": config.get("num_key_value_heads", heads)}
    for file in sorted(folder.glob("*.safetensors")):
        with SafetensorsLocal(file) as tensors:
            for source, tensor in tensors.items():
                name = names.get_name(source, try_suffixes=(".weight",))
                if name is None:
                    raise SetupError(f"The tensor {source} has no place in a Llama model. {_USE_GGUF}")
                raw = tensor.mmap_bytes()
                if tensor.dtype == "BF16":
                    flat = (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
                else:
                    flat = raw.view({"F16": np.float16, "F32": np.float32}[tensor.dtype]).astype(np.float32)
                weights = flat.reshape(tensor.shape)
                if count := rotary.get(source.split(".")[-2]):
                    # Hugging Face rotates the halves of each head; llama.cpp rotates neighbouring pairs.
                    weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
                yield name, weights
