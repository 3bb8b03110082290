"""Replaces a file whole or not at all."""

import shutil
from pathlib import Path


def write_draft(path: Path, data: bytes) -> Path:
    """A file beside `path`, with its permissions, that `draft.replace(path)` then puts in its place."""
    draft = path.with_name(f".{path.name}.draft")
    draft.touch()
    if path.exists():
        shutil.copymode(path, draft)
    draft.write_bytes(data)
    return draft
