"""What a table's text columns really hold. Nothing here returns a value that the model has not itself written."""

import re
from typing import Any

MAX_LABELS = 20
# One number, with at most a currency sign before it and a unit or a bracketed note after it. "1,5" and "3-4" are not.
_NUMBER_IN_TEXT = r"\s*[$\xa3]?-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?\s*(%|[\[(].*[\])]|[a-z/]{2,12})?\s*"
_TAKE_NUMBER = r""".str.replace(',', '').str.extract(r'(-?\d+\.?\d*)')[0].astype(float)"""
# Only with the year first is there no doubt which number is the month.
_DATE = r"\d{4}([-/])\d\d?\1\d\d?([ T]\d\d:\d\d.*)?"


def _texts(table: Any, column: object) -> Any:
    """The column's distinct values, if all are text."""
    if not isinstance(column, str) or column not in table.columns or table[column].ndim != 1:
        return None
    if table[column].dtype.kind != "O" or not all(isinstance(value, str) for value in table[column].head(50).dropna()):
        return None
    distinct = table[column].dropna().drop_duplicates().astype(object)
    return distinct if len(distinct) and all(isinstance(value, str) for value in distinct) else None


def numbers_from_text(name: str, table: Any, column: object) -> str | None:
    """Code that reads the column as numbers, if each of its values is text around one number, in one unit."""
    if (distinct := _texts(table, column)) is None:
        return None
    units = distinct.str.extract(r"\d\s*([a-z/%]+)\s*$")[0]
    is_sure = distinct.str.fullmatch(_NUMBER_IN_TEXT).all() and units.nunique(dropna=False) == 1
    return f"{name}[{column!r}]{_TAKE_NUMBER}" if is_sure else None


def holds_dates_as_text(table: Any, column: object) -> bool:
    distinct = _texts(table.head(1000), column)
    return distinct is not None and all(re.fullmatch(_DATE, value) for value in distinct)


def real_spelling(table: Any, column: object, wanted: str) -> str | None:
    """The one value that differs from a missing one only in capitals or an ending, as snow does from Snowy."""
    if (distinct := _texts(table, column)) is None or (distinct == wanted).any():
        return None
    word = wanted.casefold()
    forms = {word, re.sub(r"(?<=\w{3})(s|y)$", "", word), re.sub(r"(?<=\w\w)(\w)\1y$", r"\1", word)}
    alike = [value for value in distinct if value.casefold() in forms]
    return alike[0] if len(alike) == 1 else None


def mentions(table: Any, column: object, part: str) -> bool:
    distinct = _texts(table, column)
    return distinct is not None and any(part in value for value in distinct)


def lacks(table: Any, column: object, wanted: str) -> bool:
    """Whether this is a column of a few labels, none of which is the wanted one."""
    distinct = _texts(table, column)
    return distinct is not None and len(distinct) <= MAX_LABELS and not (distinct == wanted).any()


def real_column(table: Any, wanted: str) -> str | None:
    """The one column that differs from a missing one only in capitals, spaces or underscores."""
    alike = [column for column in table.columns if isinstance(column, str) and _bare(column) == _bare(wanted)]
    return alike[0] if len(alike) == 1 and alike[0] != wanted else None


def _bare(name: str) -> str:
    return re.sub(r"[\s_]", "", name.casefold())
