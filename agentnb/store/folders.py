"""What AGENTNB_HOME keeps for each working folder: its private tapes, and what the user has approved there."""

import os
from pathlib import Path

from agentnb.engine.messages import digest
from agentnb.engine.settings import Settings
from agentnb.store.journal import Journal

FORMAT_VERSION = 1


def folder_key(folder: str | Path) -> str:
    return digest(os.path.realpath(folder))


def private_folder(home: Path, folder: str | Path) -> Path:
    place = home / "folders" / folder_key(folder)
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    return place


class Approvals:
    """Hashes of what the user has said yes to. A `.env` file cannot move these, or it could bring its own."""

    def __init__(self, settings: Settings, folder: str | Path) -> None:
        path = private_folder(settings.home(from_dotenv=False), folder) / "approvals.jsonl"
        self._journal = Journal(path, "record of approvals", FORMAT_VERSION)

    def __contains__(self, key: str) -> bool:
        return self._journal.path.exists() and any(record.get("yes") == key for _, _, record in self._journal.read())

    def add(self, key: str) -> None:
        if key not in self:
            self._journal.append([{"yes": key}])
