"""Keeps a shelf's embeddings in the database and, for searching, in memory."""

import threading
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from agentnb.engine import scope
from agentnb.store.database import Database
from agentnb.store.memory import Shelf

Embedder = Callable[[Sequence[str]], NDArray[np.float32]]
_BATCH = 512
# In memory each component is one byte, which moves a cosine by about 0.002.
_STEPS = 127

# For each shelf, blocks of vectors in the order of their places. Growing adds a block, so nothing large is copied.
_loaded: WeakKeyDictionary[Database, dict[int, tuple[int, list[NDArray[np.int8]]]]] = WeakKeyDictionary()
_lock = threading.Lock()


def similarities(shelf: Shelf, embedder: Embedder, query: str, base: int, last: int) -> NDArray[np.float32]:
    """The cosine of the query with each entry, by the entry's number. Entries without a vector get one now."""
    [wanted] = embedder([query]) / _STEPS
    with _lock:
        shelves = _loaded.setdefault(shelf.database, {})
        size, blocks = shelves.get(base, (0, []))
        held = sum(map(len, blocks))
        # A forgotten entry leaves its vector in memory, where it would crowd out live ones.
        [(added,)] = shelf.database.query(
            "SELECT count(*) FROM entries WHERE place BETWEEN ? AND ?", base + held, base + last
        )
        if len(shelf) != size + added:
            held, blocks = 0, []
        _embed_missing(shelf, embedder, base + held, base + last)
        while held <= last:
            if blocks and len(blocks[-1]) < _BATCH:
                held -= len(blocks.pop())
            blocks.append(_block(shelf, base + held, min(_BATCH, last + 1 - held), len(wanted)))
            held += len(blocks[-1])
        shelves[base] = len(shelf), blocks
        return np.concatenate([block.astype(np.float32) @ wanted for block in blocks])[: last + 1]


def _embed_missing(shelf: Shelf, embedder: Embedder, first: int, last: int) -> None:
    """Each batch is stored as it is made, so an interrupt loses little."""
    lacking = (
        "SELECT place FROM entries LEFT JOIN entry_vectors USING (place) WHERE place BETWEEN ? AND ? AND vector IS NULL"
    )
    places = [place for (place,) in shelf.database.query(lacking, first, last)]
    for start in range(0, len(places), _BATCH):
        entries = shelf.at(places[start : start + _BATCH])
        vectors = embedder([entry.text for entry in entries.values()]).astype("<f2")
        with shelf.database.writing() as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO entry_vectors SELECT place, ? FROM entries WHERE place = ?",
                [(vector.tobytes(), place) for place, vector in zip(entries, vectors, strict=True)],
            )
        if len(places) > _BATCH:
            done = start + _BATCH
            scope.current().progress(f"Embedding memories: {done:,} of {len(places):,}" if done < len(places) else "")
            scope.current().stop.check()


def _block(shelf: Shelf, first: int, count: int, width: int) -> NDArray[np.int8]:
    rows = shelf.database.query("SELECT * FROM entry_vectors WHERE place BETWEEN ? AND ?", first, first + count - 1)
    block, data = np.zeros((count, width), np.int8), b"".join(vector for _, vector in rows)
    block[[place - first for place, _ in rows]] = np.rint(
        np.frombuffer(data, "<f2").reshape(-1, width) * np.float32(_STEPS)
    )
    return block
