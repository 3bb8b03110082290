"""Ranks a shelf's entries for a query, by its words and, if asked, by its meaning."""

import math

import numpy as np
from numpy.typing import NDArray

from agentnb.store.memory import MemoryEntry, Shelf
from agentnb.store.vectors import Embedder, similarities
from agentnb.store.words import query_words

# What was stored just before or after an entry is often about the same thing, and supplies words that it lacks.
_NEIGHBOURS = (0.5, 0.3)
_LEAST_SIMILARITY = 0.25
_MEANING_WEIGHT = 1.0
_SPARE = 20


def search(
    shelf: Shelf, query: str, limit: int = 5, embedder: Embedder | None = None, *, or_common: bool = True
) -> list[MemoryEntry]:
    """The best entries, best first. An entry is a match only on its own words or meaning."""
    base, last, size = shelf.extent()
    if not size or limit < 1 or not query.strip():
        return []
    scores, matches = _word_scores(shelf, query_words(query, or_common=or_common), base, last, size)
    if embedder:
        similarity = similarities(shelf, embedder, query, base, last)
        matches |= similarity > _LEAST_SIMILARITY
        scores = _standard(scores) + _MEANING_WEIGHT * _standard(similarity)
    numbers = np.flatnonzero(matches)
    if len(numbers) > limit + _SPARE:
        numbers = numbers[np.argpartition(-scores[numbers], limit + _SPARE)[: limit + _SPARE]]
    entries = shelf.at((numbers + base).tolist())
    for place, entry in entries.items():
        entry.relevance = round(float(scores[place - base]), 3)
    return sorted(entries.values(), key=lambda entry: (-entry.relevance, len(entry.content)))[:limit]


def _word_scores(
    shelf: Shelf, words: list[str], base: int, last: int, size: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Each word adds its rarity on this shelf. FTS5's own ranking would mix the projects, and is ten times slower."""
    scores, matches = np.zeros(last + 1, np.float32), np.zeros(last + 1, bool)
    for word in words:
        [(listed,)] = shelf.database.query(
            "SELECT group_concat(rowid - ?) FROM entry_words WHERE entry_words MATCH ? AND rowid BETWEEN ? AND ?",
            *(base, f'"{word}"', base, base + last),
        )
        if listed:
            numbers = np.fromstring(listed, np.int64, sep=",")
            share = np.zeros(last + 1, np.float32)
            for distance, weight in reversed(list(enumerate(_NEIGHBOURS, 1))):
                share[np.minimum(numbers + distance, last)] = share[np.maximum(numbers - distance, 0)] = weight
            share[numbers], matches[numbers] = 1, True
            scores += share * math.log(1 + (size - len(numbers) + 0.5) / (len(numbers) + 0.5))
    return scores, matches


def _standard(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    return scores / np.float32(scores.std() or 1)
