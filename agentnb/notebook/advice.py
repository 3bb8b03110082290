"""Explains the errors that models misread, from names, types and the error alone."""

import ast
import difflib
import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from agentnb.engine.messages import Json
from agentnb.notebook import columns, python_code
from agentnb.notebook.variables import is_a

_DATE_PARTS = ("year", "quarter", "month", "day", "weekday", "hour")
_NOT_NUMBERS = re.compile(
    r"dtype '?(str|string|object)'? does not support|could not convert|unable to parse string|invalid literal for int"
    r"|no numeric types|agg function failed|cannot perform reduction|between instances of 'str'"
    r"|unsupported operand type.*'str'",
    re.IGNORECASE,
)


def advice(error: BaseException, line: str, code: str, namespace: Json) -> str:
    """`line` is the line of `code` that failed."""
    tables = {
        name: namespace[name]
        for name in sorted(python_code.names(code))
        if is_a(namespace.get(name), "pandas", "DataFrame")
    }
    if isinstance(error, ModuleNotFoundError):
        installed = [name for name in ("pandas", "matplotlib", "numpy", "scipy", "sklearn") if find_spec(name)]
        return f"Do without it. These are installed: {', '.join(installed)}."
    if isinstance(error, FileNotFoundError):
        return "If the data is among the variables, it is already loaded. Use the variable."
    if isinstance(error, KeyError) and error.args and isinstance(error.args[0], int):
        return _by_position(line, namespace)
    if isinstance(error, KeyError) and error.args:
        wanted = str(error.args[0]).removeprefix("Column not found: ")
        return _part_of_a_date(wanted, tables) or _nearest_column(wanted, tables)
    if isinstance(error, AssertionError) and (
        listed := re.fullmatch(r"No row has .*\. There are: (\[.*\])", str(error))
    ):
        return _nearest_labels(code, re.findall(r"'([^']+)'", listed[1]))
    if isinstance(error, AttributeError) and ".dt accessor" in str(error):
        return "That column is not of dates yet. Convert it first, with pd.to_datetime."
    if isinstance(error, NameError) and error.name and any(error.name in table.columns for table in tables.values()):
        return f"{error.name} is a column, so select it from its DataFrame."
    if _NOT_NUMBERS.search(str(error)):
        return "\n".join(_conversions(code, tables))
    if "NaN" in str(error) or "non-finite" in str(error):
        return "Drop the rows with missing values first, with dropna(subset=[...])."
    return ""


def _by_position(line: str, namespace: Json) -> str:
    def fix(found: re.Match[str]) -> str:
        value: Any = namespace.get(found[1])
        if is_a(value, "pandas", "DataFrame") and value.shape == (2, 2):
            return f"{found[1]}.iloc[0, 1]"
        return f"{found[1]}.iloc[{found[2]}]" if is_a(value, "pandas", "Series", "DataFrame") else found[0]

    fixed = re.sub(r"\b(\w+)\[(-?\d+)\]", fix, line)
    return "pandas needs .iloc to select by position" + (f". Write this instead:\n{fixed}" if fixed != line else ".")


def _part_of_a_date(wanted: str, tables: Json) -> str:
    is_known = any(wanted in table.columns or columns.real_column(table, wanted) for table in tables.values())
    if is_known or wanted.lower() not in _DATE_PARTS:
        return ""
    for name, table in tables.items():
        for column, dtype in table.dtypes.head(200).items():
            if dtype.kind == "M" or columns.holds_dates_as_text(table, column):
                line = f"{name}[{wanted!r}] = pd.to_datetime({name}[{column!r}]).dt.{wanted.lower()}"
                return f"There is no column {wanted!r}. Start the code with this line:\n{line}"
    return ""


def _nearest_column(wanted: str, tables: Json) -> str:
    known = {str(column).strip().lower(): column for table in tables.values() for column in table.columns[:2000]}
    close = difflib.get_close_matches(wanted.strip().lower(), known, 1)
    if close and known[close[0]] != wanted:
        return f"There is no column {wanted!r}. Write {known[close[0]]!r} instead."
    return ""


def _nearest_labels(code: str, labels: list[str]) -> str:
    """The labels are those that the error itself has listed."""
    swaps, source = [], ast.unparse(python_code.parse(code))
    checked = re.search(r"^assert \w+(\[.*?\])\.eq\(", source, re.MULTILINE)
    for wanted in dict.fromkeys(re.findall(rf"{re.escape(checked[1])} [=!]= '([^']+)'", source) if checked else ()):
        pairs = [(label, sorted([label.casefold(), wanted.casefold()], key=len)) for label in labels]
        near = [label for label, (shorter, longer) in pairs if longer.startswith(shorter)]
        if len(near) == 1 and wanted not in labels:
            swaps.append(f"{near[0]!r} instead of {wanted!r}")
    return f"Write {', and '.join(swaps)}." if swaps else ""


def _conversions(code: str, tables: Json) -> Iterator[str]:
    named = [node.value for node in ast.walk(python_code.parse(code)) if isinstance(node, ast.Constant)]
    for name, table in tables.items():
        for column in dict.fromkeys(named) if name in python_code.read_first(code) else ():
            if conversion := columns.numbers_from_text(name, table, column):
                yield f"{column!r} is text. Start the code with this line:\n{name}[{column!r}] = {conversion}"
