"""Mends the slips of small models. It happens before approval, so the user reads the code that will run."""

import ast
import os
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from agentnb.engine.messages import Json
from agentnb.notebook import python_code
from agentnb.notebook.variables import is_a

_IMPORTS = {
    "pd": "import pandas as pd",
    "np": "import numpy as np",
    "plt": "import matplotlib.pyplot as plt",
    "sns": "import seaborn as sns",
    "stats": "from scipy import stats",
    "scipy": "import scipy",
    "math": "import math",
    "re": "import re",
}
_IN_SCIPY = "pearsonr spearmanr skew kurtosis shapiro normaltest zscore ttest_ind f_oneway chi2_contingency linregress"
_IMPORTS |= {name: f"from scipy.stats import {name}" for name in _IN_SCIPY.split()}
_SUMMARIES = {"mean", "median", "std", "var", "sum", "min", "max", "count", "nunique", "skew", "corr", "quantile"}
# One number, with at most a currency sign before it and a unit or a bracketed note after it. "1,5" and "3-4" are not.
_NUMBER_IN_TEXT = r"\s*[$\xa3]?-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?\s*(%|[\[(].*[\])]|[a-z/]{2,12})?\s*"
_TAKE_NUMBER = r""".str.replace(',', '').str.extract(r'(-?\d+\.?\d*)')[0].astype(float)"""


def mend(code: str, namespace: Json, is_wanted: Callable[[str], bool]) -> str:
    """`is_wanted` says whether the user has asked for a file to be read."""
    tables = {
        name: value for name, value in list(namespace.items()) if name[:1] != "_" and is_a(value, "pandas", "DataFrame")
    }
    if not python_code.visibly_writes(code):
        code = _rewrite(code, lambda statement: _without_imagined_file(statement, tables, is_wanted))
        code = _with_real_columns(code, tables)
        # A column that an earlier line has converted is no longer text.
        code = _rewrite(code, lambda statement: _without_lossy_conversion(statement, tables), once=True)
        code = _with_prints(code)
    missing = sorted(python_code.read_first(code) & _IMPORTS.keys() - namespace.keys())
    return "\n".join([*(_IMPORTS[name] for name in missing), code])


def _statements(code: str) -> list[ast.stmt]:
    """None if the code does not parse, or if two share a line."""
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError):
        return []
    return statements if all(one.end_lineno != other.lineno for one, other in pairwise(statements)) else []


def _rewrite(code: str, change: Callable[[ast.stmt], str | None], *, once: bool = False) -> str:
    """Replace each statement for which `change` gives text. With `once`, the same text is not put in twice."""
    lines: list[str | None] = list(code.split("\n"))
    for statement in _statements(code):
        if (text := change(statement)) is not None and not (once and text in lines):
            span = range(statement.lineno - 1, statement.end_lineno or statement.lineno)
            lines[span.start : span.stop] = [text or None, *[None] * (len(span) - 1)]
    return "\n".join(line for line in lines if line is not None).strip("\n") or code


def _is_result(value: ast.expr) -> bool:
    match value:
        case ast.BinOp() | ast.Compare() | ast.Call(ast.Name("len" | "round")):
            return True
        case ast.Call(ast.Attribute(attr=method)):
            return method in _SUMMARIES
    return False


def _with_prints(code: str) -> str:
    """They leave several results on lines of their own, of which Python shows only the last."""
    ends = [statement.lineno for statement in _statements(code)[-1:]]

    def printed(statement: ast.stmt) -> str | None:
        if isinstance(statement, ast.Expr) and _is_result(statement.value) and statement.lineno not in ends:
            return f"print({ast.unparse(statement.value)})"
        return None

    return _rewrite(code, printed)


def _with_real_columns(code: str, tables: Json) -> str:
    """They spell a column as the prompt does, in other capitals or with spaces for underscores."""
    nodes = [node for statement in _statements(code) for node in ast.walk(statement)]
    named = [tables[name] for name in python_code.read_first(code) & tables.keys()]
    columns = {column for table in named for column in table.columns if isinstance(column, str)}
    texts = [node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    selected = [
        node.slice
        for node in nodes
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load) and ast.unparse(node.value) in tables
    ]
    for wrong in {str(node.value) for node in texts if node in selected} - columns:
        alike = [column for column in columns if _bare(column) == _bare(wrong)]
        # Anywhere else, the same text may make that column, or be a value.
        if len(alike) == 1 and all(node in selected for node in texts if node.value == wrong):
            code = re.sub(rf"""\[(['"]){re.escape(wrong)}\1\]""", f"[{alike[0]!r}]".replace("\\", r"\\"), code)
    return code


def _bare(name: str) -> str:
    return re.sub(r"[\s_]", "", name.casefold())


def _without_imagined_file(statement: ast.stmt, tables: Json, is_wanted: Callable[[str], bool]) -> str | None:
    """They load a table that is already loaded, from a file that they make up."""
    match statement:
        case ast.Assign(
            [ast.Name(target)], ast.Call(ast.Attribute(ast.Name("pd"), reader), [ast.Constant(str(path)), *_])
        ):
            if not reader.startswith("read_") or os.path.exists(os.path.expanduser(path)) or is_wanted(path):
                return None
            if target in tables:
                return ""
            if len(tables) == 1:
                return f"{target} = {next(iter(tables))}.copy()"
    return None


def _without_lossy_conversion(statement: ast.stmt, tables: Json) -> str | None:
    """Converting "1,200" or "12 kg" directly either fails or, worse, silently gives a missing value."""
    match statement:
        case ast.Assign([target], ast.Call(ast.Attribute(_, "to_numeric"), [source, *_])):
            pass
        case ast.Assign([target], ast.Call(ast.Attribute(source, "astype"), [kind])) if (
            ast.unparse(kind).strip("'").lower().startswith(("int", "float"))
        ):
            pass
        case _:
            return None
    match source:
        case ast.Subscript(ast.Name(name), ast.Constant(column)) if name in tables:
            conversion = numbers_from_text(name, tables[name], column)
            return conversion and f"{ast.unparse(target)} = {conversion}"
    return None


def numbers_from_text(name: str, table: Any, column: object) -> str | None:
    """Code that reads the column as numbers, if each of its values is text around one number, in one unit."""
    if not isinstance(column, str) or column not in table.columns or table[column].ndim != 1:
        return None
    values: Any = table[column].dropna() if table[column].dtype.kind == "O" else ()
    if not len(values) or not all(isinstance(value, str) for value in values):
        return None
    distinct = values.drop_duplicates().astype(object)
    units = distinct.str.extract(r"\d\s*([a-z/%]+)\s*$")[0]
    is_sure = distinct.str.fullmatch(_NUMBER_IN_TEXT).all() and units.nunique(dropna=False) == 1
    return f"{name}[{column!r}]{_TAKE_NUMBER}" if is_sure else None
