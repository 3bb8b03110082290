"""Splits text into the words that the full-text index holds and that a query looks for."""

import re
import unicodedata

MAX_QUERY_WORDS = 48
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002ffff]+")
# Python's \w leaves out the combining marks that Indic scripts are written with.
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff\u0e31-\u0ecd])+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})
_COMMON = """
    a about after all also am an and any are as at be been before being both but by can could d did do does doing for
    from had has have having he her here hers him his how i if in into is it its just ll m many me might more most much
    my no not of on or other our out over re s she should so some such t than that the their them then there these they
    this those to too up us ve very was we were what when where which while who whom whose why will with would you your
"""
COMMON_WORDS = frozenset(_COMMON.split())


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_STROKES)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def index_text(text: str) -> str:
    """Scripts without spaces are indexed as single characters and overlapping pairs."""
    return " ".join(_WORD.findall(_UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _fold(text))))


def query_words(text: str, *, or_common: bool = True) -> list[str]:
    """The telling words of a query. One made only of common words keeps them, if `or_common`."""
    spaced = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]) or run[0])} ", _fold(text[:20_000]))
    words = list(dict.fromkeys(_WORD.findall(spaced)))
    return ([word for word in words if word not in COMMON_WORDS] or words * or_common)[:MAX_QUERY_WORDS]
