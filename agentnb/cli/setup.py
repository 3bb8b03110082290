"""`agentnb doctor` and `agentnb download`."""

import platform
from importlib.metadata import PackageNotFoundError, version

from agentnb import __version__
from agentnb.engine import scope
from agentnb.engine.errors import StoreError, install_hint
from agentnb.engine.settings import Settings
from agentnb.models.local import files
from agentnb.models.survey import describe_model
from agentnb.tools import sandbox
from agentnb.tools.place import Place

_EXTRAS = {
    "local": "xllamacpp",
    "lab": "jupyterlab",
    "semantic": "onnxruntime",
    "web": "ddgs",
    "redis": "redis",
    "dask": "distributed",
    "mcp": "mcp",
    "prices": "genai-prices",
}


def _installed(package: str) -> str | None:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return None


def _data(place: Place) -> str:
    try:
        verdict = place.database.query("PRAGMA quick_check(1)")[0][0] if place.has_database else "ok"
    except StoreError as error:
        verdict = str(error)
    return f"{place.settings.home()} ({verdict})"


def doctor() -> None:
    settings, problem = Settings(), sandbox.why_unavailable()
    lines = {
        "agentnb": f"{__version__}, on Python {platform.python_version()} ({platform.system()})",
        "core": ", ".join(filter(None, map(_installed, ("ipython", "ipykernel", "ipywidgets", "pandas")))),
        **{extra: _installed(package) or f"not installed. {install_hint(extra)}" for extra, package in _EXTRAS.items()},
        **describe_model(settings),
        "sandbox": f"does not work: {problem}. bash will ask before each command." if problem else "works (bubblewrap)",
        "home": _data(Place(settings)),
    }
    print("\n".join(f"{name:<9} {value}" for name, value in lines.items()))


def download(model: str) -> None:
    source, _ = files.obtain(model.removeprefix("local:"), Settings(), agreed=True)
    scope.print_progress("")
    print(f"{files.label(source)} is ready.")
