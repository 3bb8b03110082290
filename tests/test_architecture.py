"""Imports point one way, and heavy libraries load on first use."""

import ast
import subprocess
import sys

import agentnb
from tests.support.helpers import ROOT

LAYERS = ["engine", "store", "tape", "models", "tools", "agents", "notebook", "cli"]


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_one_way_and_only_the_notebook_knows_ipython():
    for rank, layer in enumerate(LAYERS):
        files = list((ROOT / "agentnb" / layer).rglob("*.py"))
        assert files
        for file in files:
            for name in imports(file):
                assert name[0] != "agentnb" or name[1] in ("__version__", *LAYERS[: rank + 1]), (file, name)
                assert name[0] not in ("IPython", "ipywidgets") or layer == "notebook", (file, name)


def test_the_faces_load_no_heavy_library_start_no_thread_and_patch_nothing():
    code = """
import sys, threading
from agentnb import AgentSession, Pup, SmartAgent
AgentSession(), SmartAgent()
heavy = {"pandas", "numpy", "httpx", "IPython", "pydantic", "nest_asyncio2"}
print(threading.active_count(), sorted(heavy & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "1 []\n"


def test_every_public_name_can_be_imported():
    assert [name for name in agentnb.__all__ if getattr(agentnb, name).__name__ != name] == []
