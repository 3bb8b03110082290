"""Mends the slips of small models. It happens before approval, so the user reads the code that will run."""

import ast
import os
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


def mend(code: str, namespace: Json) -> str:
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError):
        return code
    tables = {
        name: value for name, value in list(namespace.items()) if name[:1] != "_" and is_a(value, "pandas", "DataFrame")
    }
    lines = code.split("\n")
    if all(one.end_lineno != other.lineno for one, other in pairwise(statements)) and not python_code.visibly_writes(
        code
    ):
        mends = [_without_lossy_conversion(one, tables) or _without_imagined_file(one, tables) for one in statements]
        mends[:-1] = [
            _printed(one) if mended is None else mended for one, mended in zip(statements, mends[:-1], strict=False)
        ]
        for at, (statement, mended) in reversed(list(enumerate(zip(statements, mends, strict=True)))):
            # A column that an earlier line has converted is no longer text.
            if mended is not None and mended not in filter(None, mends[:at]):
                lines[statement.lineno - 1 : statement.end_lineno] = mended.splitlines()
    code = "\n".join(lines).strip("\n") or code
    missing = sorted(python_code.read_first(code) & _IMPORTS.keys() - namespace.keys())
    return "\n".join([*(_IMPORTS[name] for name in missing), code])


def _printed(statement: ast.stmt) -> str | None:
    """They leave several results on lines of their own, of which Python shows only the last."""
    match statement:
        case ast.Expr(ast.BinOp() | ast.Compare() | ast.Call(ast.Name("len" | "round")) as value):
            return f"print({ast.unparse(value)})"
        case ast.Expr(ast.Call(ast.Attribute(attr=method)) as value) if method in _SUMMARIES:
            return f"print({ast.unparse(value)})"
    return None


def _without_imagined_file(statement: ast.stmt, tables: Json) -> str | None:
    """They load a table that is already loaded, from a file that they make up."""
    match statement:
        case ast.Assign(
            [ast.Name(target)], ast.Call(ast.Attribute(ast.Name("pd"), reader), [ast.Constant(str(path)), *_])
        ):
            if reader.startswith("read_") and not os.path.exists(os.path.expanduser(path)):
                return (
                    "" if target in tables else f"{target} = {next(iter(tables))}.copy()" if len(tables) == 1 else None
                )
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
