"""Confines a command to a workspace with bubblewrap: no other writes, no home folder, no network."""

import os
import shutil
import subprocess
import sys
from functools import lru_cache
from pathlib import Path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_ISOLATION = (
    "--unshare-all",
    "--die-with-parent",
    "--new-session",
    "--cap-drop",
    "ALL",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
)


def why_unavailable() -> str | None:
    program = shutil.which("bwrap")
    return _trial(program) if program else "bubblewrap is not installed (it runs on Linux only)"


@lru_cache
def _trial(program: str) -> str | None:
    command = [program, "--ro-bind", "/", "/", *_ISOLATION, "true"]
    trial = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    return f"bubblewrap cannot start here ({trial.stderr.strip()[:200]})" if trial.returncode else None


def confined(workspace: Path, folder: Path, private: Path) -> list[str]:
    """The command prefix. `private` is agentnb's own data, which stays hidden even inside the workspace."""
    home, private = Path.home().resolve(), private.resolve()
    command = ["bwrap", *_ISOLATION, "--tmpfs", "/tmp"]
    for path in _SYSTEM:
        command += ["--ro-bind-try", path, path]
    if any(home.is_relative_to(path) for path in _SYSTEM):
        command += ["--tmpfs", str(home)]
    # The Python installation is often under the home folder, and commands expect to find it.
    for prefix in {sys.prefix, sys.base_prefix}:
        if not home.is_relative_to(prefix):
            command += ["--ro-bind", prefix, prefix]
    command += ["--bind", str(workspace), str(workspace)]
    for hidden in (home, private):
        if workspace in hidden.parents or (hidden == private and any(map(hidden.is_relative_to, _SYSTEM))):
            command += ["--tmpfs", str(hidden)]
    for keys in (*workspace.glob(".env"), *workspace.glob("*/.env")):
        if keys.is_file() and not keys.is_symlink():
            command += ["--ro-bind", os.devnull, str(keys)]
    return [*command, "--remount-ro", "/", "--chdir", str(folder), "--"]
