"""Keeps a shelf's embeddings in the database and, for searching, in memory."""

import threading
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from agentnb.store.database import Database
from agentnb.store.memory import Shelf

Embedder = Callable[[Sequence[str]], NDArray[np.float32]]
_BATCH = 512

# For each shelf, blocks of vectors in the order of their places. Growing adds a block, so nothing large is copied.
_loaded: WeakKeyDictionary[Database, dict[int, tuple[int, list[NDArray[np.float32]]]]] = WeakKeyDictionary()
_lock = threading.Lock()


def similarities(shelf: Shelf, embedder: Embedder, query: str, base: int, last: int) -> NDArray[np.float32]:
    """The cosine of the query with each entry, by the entry's number. Entries without a vector get one now."""
    [wanted] = embedder([query])
    with _lock:
        shelves = _loaded.setdefault(shelf.database, {})
        size, blocks = shelves.get(base, (0, []))
        held = sum(map(len, blocks))
        # A forgotten entry leaves its vector in memory, where it would crowd out live ones.
        if len(shelf) != size + len(
            shelf.database.query("SELECT 1 FROM entries WHERE place BETWEEN ? AND ?", base + held, base + last)
        ):
            held, blocks = 0, []
        while held <= last:
            if blocks and len(blocks[-1]) < _BATCH:
                held -= len(blocks.pop())
            blocks.append(_block(shelf, embedder, base + held, min(_BATCH, last + 1 - held), len(wanted)))
            held += len(blocks[-1])
        shelves[base] = len(shelf), blocks
        return np.concatenate([block @ wanted for block in blocks])[: last + 1]


def _block(shelf: Shelf, embedder: Embedder, first: int, count: int, width: int) -> NDArray[np.float32]:
    rows = shelf.database.query(
        "SELECT place, vector FROM entries LEFT JOIN entry_vectors USING (place) WHERE place BETWEEN ? AND ?",
        *(first, first + count - 1),
    )
    vectors = {place: vector for place, vector in rows if vector}
    if missing := shelf.at([place for place, vector in rows if not vector]):
        fresh = embedder([entry.text for entry in missing.values()]).astype("<f2")
        vectors |= {place: vector.tobytes() for place, vector in zip(missing, fresh, strict=True)}
        with shelf.database.writing() as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO entry_vectors SELECT place, ? FROM entries WHERE place = ?",
                [(vectors[place], place) for place in missing],
            )
    block = np.zeros((count, width), np.float32)
    block[[place - first for place in vectors]] = np.frombuffer(b"".join(vectors.values()), "<f2").reshape(-1, width)
    return block
