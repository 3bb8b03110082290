"""Reads a chain's folder: config.toml, and templates/."""

import difflib
import tomllib
from pathlib import Path

from agentnb.engine.errors import SetupError
from agentnb.engine.messages import Json
from agentnb.engine.settings import Settings
from agentnb.models.choose import split_name

_LM_STUDIO = "http://localhost:1234/v1"
_MODEL_KEYS = ("provider", "model", "name", "base_url", "endpoint", "temperature", "max_tokens")
_CHAIN_KEYS = {"refine": bool, "verify": bool, "memory": bool, "sections": list, "models": dict}


def read_folder(folder: Path) -> Json:
    """The arguments of `Chain.logic`."""
    file = folder / "config.toml"
    if not file.is_file() and not (folder / "templates").is_dir():
        raise SetupError(f"{folder} is not a chain's folder: it has neither config.toml nor templates/.")
    try:
        config = _lowered(tomllib.loads(file.read_text("utf-8-sig"))) if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise SetupError(f"{file} cannot be read as TOML in UTF-8: {error}.") from None
    if not all(isinstance(config.get(section, {}), dict) for section in ("model", "chain")):
        raise SetupError(f'{file}: write the model under a [model] heading, as model = "NAME".')
    for name in config.keys() - {"model", "chain"}:
        if meant := difflib.get_close_matches(name, ["model", "chain"], 1, 0.8):
            raise SetupError(f"{file}: [{name}] is not read. Did you mean [{meant[0]}]?")
    if unknown := config.get("model", {}).keys() - _MODEL_KEYS:
        raise SetupError(f"{file}: [model] cannot have {min(unknown)}. It takes {', '.join(_MODEL_KEYS)}.")
    options = config.get("chain", {})
    for key, value in options.items():
        if not isinstance(value, _CHAIN_KEYS.get(key, ())):
            kinds = ", ".join(f"{name} ({kind.__name__})" for name, kind in _CHAIN_KEYS.items())
            raise SetupError(f"{file}: [chain] cannot have {key} = {value!r}. It takes {kinds}.")
    return {"templates": folder, "name": folder.resolve().name, **options, **_model(config.get("model", {}), file)}


def _lowered(table: Json) -> Json:
    return {
        key.lower().replace("-", "_"): _lowered(value) if isinstance(value, dict) else value
        for key, value in table.items()
    }


def _model(table: Json, file: Path) -> Json:
    provider, model = str(table.get("provider", "ollama")).strip().lower(), table.get("model") or table.get("name")
    url = table.get("base_url") or table.get("endpoint") or (_LM_STUDIO if provider == "lmstudio" else None)
    model, settings = None if model == "auto" else model, Settings()
    default_provider = split_name(settings.get("model"))[0]
    if provider == "ollama" and "provider" in table and not model and default_provider:
        model = "ollama:"
    elif provider not in ("ollama", "lmstudio"):
        if not split_name(provider)[0]:
            raise SetupError(
                f"{file}: {provider!r} is not a provider. Write one such as ollama, local, openai or anthropic."
            )
        model = f"{provider}:{model or ''}"
    if not model and url and default_provider not in ("", "ollama"):
        raise SetupError(
            f"{file}: name the model that runs at {url}, since your settings name one of another provider."
        )
    arguments = {"model": model, "base_url": url, "temperature": table.get("temperature")}
    # A folder can come from anyone, so an address in it does not get the user's key.
    if url and url != settings.get("base_url"):
        arguments["api_key"] = "none"
    return arguments | {"max_tokens_per_response": table.get("max_tokens")}
