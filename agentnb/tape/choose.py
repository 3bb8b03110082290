"""Decides which tape a run uses."""

from typing import Any

from agentnb.engine import scope
from agentnb.engine.errors import SetupError
from agentnb.engine.settings import Settings
from agentnb.store.folders import private_folder
from agentnb.tape.file import open_tape
from agentnb.tape.recorder import Deck

CELLS, ROWS = "cells.jsonl", "rows.jsonl"
"""A folder's two private tapes. Rows are kept apart, so that a large map() does not slow the next cell."""


def choose_deck(settings: Settings, private: str | None = None) -> Deck | None:
    """The tape that is named, else the private one if the caller uses that, else the enclosing run's."""
    named, replay_only = settings.get("tape"), settings.get("tape_mode") == "replay"
    if named == "off":
        return None
    inherited: Any = scope.current().tape
    if not private and (named is None or (inherited and str(inherited.tape.path) == named)):
        if replay_only and not inherited:
            raise SetupError("Replay mode needs a tape. Pass tape=, or run `%agent tape FILE`.")
        deck: Deck | None = inherited
        return deck
    own = open_tape(private_folder(settings.home(), settings.folder) / private) if private else None
    if named is None and own:
        return Deck(own, None, replay_only, is_private=True)
    # A test must pass on the file alone, so replay mode never looks in the private tape.
    return Deck(open_tape(named), None if replay_only else own, replay_only)
