"""Finds, downloads and converts the file that the embedded model loads."""

import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentnb.engine import scope
from agentnb.engine.approval import confirm
from agentnb.engine.errors import ModelUnavailable, SetupError, require
from agentnb.engine.messages import digest
from agentnb.engine.settings import Settings

DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
FALLBACK = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_QUANTISATIONS = ("q4_k_m", "q4_0", "q5_k_m", "q8_0")
_SMALL_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_REPOSITORY = re.compile(r"([\w.-]+/[\w.-]+)(?:[:/](.+))?")


class HubRefused(ModelUnavailable):
    """The hub answered, and will not serve this repository."""


def _is_path(source: str) -> bool:
    return source.startswith((".", "~")) or not _REPOSITORY.fullmatch(source) or Path(source).exists()


def label(source: str) -> str:
    """The model's name in footers and on tapes, which never holds a path."""
    return f"local:{Path(source).name if _is_path(source) else source}"


def ready(source: str, settings: Settings) -> tuple[str, Path] | None:
    """The model and its file, if no download or conversion is needed."""
    for name in [source] if source else [DEFAULT, FALLBACK]:
        if (file := _target(name, settings)).is_file():
            return name, file
    return None


def obtain(source: str, settings: Settings, *, agreed: bool = False) -> tuple[str, Path]:
    """The model and its GGUF file. An empty source means the default."""
    if found := ready(source, settings):
        return found
    if source:
        return source, _prepare(source, settings, agreed)
    try:
        return DEFAULT, _prepare(DEFAULT, settings, agreed)
    except HubRefused:
        return FALLBACK, _prepare(FALLBACK, settings, agreed, f"Hugging Face would not serve the default, {DEFAULT}.")


def _target(source: str, settings: Settings) -> Path:
    path = Path(source).expanduser()
    if _is_path(source) and not path.is_dir():
        return path
    stamp = [(str(file.resolve()), file.stat().st_mtime) for file in sorted(path.glob("*.safetensors"))]
    name = f"{path.name}-{digest(stamp)}" if _is_path(source) else re.sub(r"[^\w.-]", "--", source)
    return settings.home() / "models" / f"{name.removesuffix('.gguf')}.gguf"


def _prepare(source: str, settings: Settings, agreed: bool, remark: str = "") -> Path:
    import filelock

    target, folder = _target(source, settings), Path(source).expanduser()
    if _is_path(source) and not folder.is_dir():
        raise SetupError(
            f"There is no model at {source}. Name a .gguf file, a folder, or a repository like owner/name."
        )
    target.parent.mkdir(exist_ok=True)
    fetched = folder if _is_path(source) else _download(source, settings, agreed, remark)
    with filelock.FileLock(target.with_suffix(".lock")):
        if not target.exists() and fetched.is_dir():
            scope.current().progress("Converting the model. This happens once, and takes about half a minute.")
            require("agentnb.models.local.convert", "local").convert(fetched, target)
        elif not target.exists():
            target.unlink(missing_ok=True)
            (target.hardlink_to if sys.platform == "win32" else target.symlink_to)(fetched)
    return target


def _download(source: str, settings: Settings, agreed: bool, remark: str) -> Path:
    """The GGUF file, or the folder of safetensors, in Hugging Face's own cache."""
    hub = require("huggingface_hub", "local")
    match = _REPOSITORY.fullmatch(source)
    assert match
    repository, wanted = match.groups()
    settings.refuse_if_local_only(f"The download of {repository}")
    with hub_errors(repository):
        # This call fails at once without a network, where the hub's other listings retry for half a minute.
        listed = [file.rfilename for file in hub.model_info(repository, timeout=10).siblings]
        names = _choose_files(repository, listed, wanted)
        sizes = {name: hub.get_hf_file_metadata(hub.hf_hub_url(repository, name), timeout=10).size for name in names}
    missing = [name for name in names if not isinstance(hub.try_to_load_from_cache(repository, name), str)]
    total, needed = sum(sizes.values()), sum(sizes[name] for name in missing)
    converts = not names[0].endswith(".gguf")
    loaded = total * 17 // 32 if converts else total
    check_memory(loaded, repository)
    _check_disk(Path(hub.constants.HF_HUB_CACHE), needed + loaded * converts)
    _check_disk(settings.home(), loaded * converts)
    if missing and not agreed and settings.approve != "all":
        confirm(
            f"Download {repository} ({needed / 1e9:.1f} GB) from huggingface.co?",
            f"{repository} ({needed / 1e9:.1f} GB) was not downloaded, so there is no model to answer. "
            f"Run `agentnb download {source}` in a terminal, start Ollama, or name a model with `%agent model NAME`.",
            f"{remark} The embedded model runs on this machine, and is downloaded once.".strip(),
        )
    paths: list[Path] = []
    for name in names:
        if name.endswith(".safetensors"):
            require("agentnb.models.local.convert", "local").check_convertible(paths[0].parent)
        paths.append(fetch(repository, name, "local"))
    return paths[0].parent if converts else paths[0]


def fetch(repository: str, name: str, extra: str) -> Path:
    """Download one file, reporting progress to the run's own display."""
    import tqdm

    progress = scope.current().progress

    class Bar(tqdm.tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(
                total=options.get("total"), initial=options.get("initial", 0), leave=False, mininterval=0.5
            )

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            if self.total:
                progress(f"Downloading {name}: {self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB")

    with hub_errors(repository):
        return Path(require("huggingface_hub", extra).hf_hub_download(repository, name, tqdm_class=Bar))


@contextmanager
def hub_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The hub's client raises the errors of whichever HTTP library its version is built on.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise HubRefused(
                f"Hugging Face will not serve {repository} ({status}). Check the name; a gated model needs HF_TOKEN."
            ) from None
        if isinstance(error, SetupError):
            raise
        raise ModelUnavailable(
            f"{repository} could not be fetched from Hugging Face ({error}). Check the network, or name a local file."
        ) from error


def _choose_files(repository: str, names: list[str], wanted: str | None) -> list[str]:
    single = [name for name in names if name.endswith(".gguf") and not re.search(r"mmproj|-of-\d+\.gguf", name)]
    for word in [wanted.lower()] if wanted else _QUANTISATIONS:
        if matching := [name for name in single if word in name.lower()]:
            return [min(matching, key=len)]
    weights = [name for name in names if re.fullmatch(r"model[\w-]*\.safetensors", name)]
    if not wanted and len(single) == 1:
        return single
    if not wanted and weights and "config.json" in names:
        return [name for name in _SMALL_FILES if name in names] + weights
    choices = f" Name one of its files, as in local:{repository}/{single[0]}" if single else ""
    raise SetupError(f"{repository} has no {wanted or 'usual GGUF or safetensors'} file that can be loaded.{choices}")


def check_memory(model_bytes: int, name: str) -> None:
    needed, free = model_bytes * 1.5 + 3e8, require("psutil", "local").virtual_memory().available
    if needed > free:
        raise SetupError(
            f"{name} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            "Close other programs, or name a smaller or a hosted model."
        )


def _check_disk(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free
    if needed > free:
        raise SetupError(f"The model needs {needed / 1e9:.1f} GB of disk at {folder}, and {free / 1e9:.1f} GB is free.")
