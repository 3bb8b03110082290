"""What a table's text columns really hold. Nothing here returns one of their values."""

import re
from typing import Any

MAX_LABELS = 20
# One number, with thousands commas, a currency or percent sign, or a note in square brackets. "1,5" and "3-4" are not.
_DRESSED_NUMBER = re.compile(r"\s*([$\xa3\u20ac]?)-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?\s*(%?)(?:\[[^a-zA-Z]*\])?\s*")
# Only with the year first is there no doubt which number is the month.
_DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?([ T]\d\d:\d\d.*)?")


def _texts(table: Any, column: object) -> list[str]:
    """The column's distinct values, if all are text."""
    if not isinstance(column, str) or column not in table.columns or table[column].ndim != 1:
        return []
    if table[column].dtype.kind != "O" or not all(isinstance(value, str) for value in table[column].head(50).dropna()):
        return []
    distinct = table[column].dropna().drop_duplicates().tolist()
    return distinct if all(isinstance(value, str) for value in distinct) else []


def numbers_from_text(name: str, table: Any, column: object) -> str | None:
    """Code that reads the column as numbers, if plain conversion cannot, and every value has the same sign or none."""
    texts = _texts(table, column)
    found = list(filter(None, map(_DRESSED_NUMBER.fullmatch, texts)))
    signs = {one[1] + one[2] for one in found}
    if len(found) < len(texts) or len(signs) != 1:
        return None
    dressing = {r",(?=\d{3})": ",", r"\[.*": "["} | {f"[{sign}]": sign for sign in signs.pop()}
    pattern = "|".join(part for part, mark in dressing.items() if any(mark in text for text in texts))
    return f"pd.to_numeric({name}[{column!r}].str.replace(r'{pattern}', '', regex=True))" if pattern else None


def has_words(table: Any) -> bool:
    """Whether some column cannot be read as numbers."""
    try:
        table.head(50).astype(float)
    except (TypeError, ValueError):
        return True
    return False


def holds_dates_as_text(table: Any, column: object) -> bool:
    texts = _texts(table.head(1000), column)
    return bool(texts) and all(map(_DATE.fullmatch, texts))


def labels_in_place_of(name: str, table: Any, column: str, wanted: str, is_guess: bool) -> str | None:
    """Code that lists the labels to choose from, if the wanted one is missing and was guessed or is nearly there."""
    texts, word, values = _texts(table, column), wanted.casefold(), f"{name}[{column!r}]"
    if not texts or wanted in texts:
        return None
    if len(texts) > MAX_LABELS:
        is_near = word in map(str.casefold, texts)
        return f"{values}[{values}.str.casefold() == {word!r}].unique().tolist()" if is_near else None
    is_near = any(len(text) > 1 and word.startswith(text.casefold()) for text in texts)
    return f"{values}.dropna().unique().tolist()[:{MAX_LABELS}]" if is_guess or is_near else None


def holder_in_place_of(table: Any, column: str, wanted: str) -> str | None:
    """The one other column that has a label which this one lacks, unless the two hold the same kind of thing."""
    own = set(_texts(table, column))
    if not own or wanted in own:
        return None
    texts = [other for other, dtype in table.dtypes.head(200).items() if dtype.kind == "O" and isinstance(other, str)]
    holders = [other for other in texts if table[other].ndim == 1 and table[other].isin([wanted]).any()]
    return holders[0] if len(holders) == 1 and own.isdisjoint(_texts(table, holders[0])) else None


def mentions(table: Any, column: str, part: str, in_any_case: bool) -> bool:
    return any(part.lower() in text.lower() if in_any_case else part in text for text in _texts(table, column))


def real_column(table: Any, wanted: str) -> str | None:
    """The one column that differs from a missing one only in capitals, spaces or underscores."""
    alike = [column for column in table.columns if isinstance(column, str) and _bare(column) == _bare(wanted)]
    return alike[0] if len(alike) == 1 and alike[0] != wanted else None


def _bare(name: str) -> str:
    return re.sub(r"[\s_]", "", name.casefold())
