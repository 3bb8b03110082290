"""Mends the slips of small models. It happens before approval, so the user reads the code that will run."""

import ast
import os
import re
from collections.abc import Callable, Collection
from functools import partial

from agentnb.engine.messages import Json
from agentnb.engine.tool import ADDED
from agentnb.notebook import columns, python_code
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
_BLANKS = ("", "nan", "na", "n/a", "null", "none")
_NUMERIC_TYPE = re.compile(r"'?(int|float)", re.IGNORECASE)
_SUMMARIES = {"mean", "median", "std", "var", "sum", "min", "max", "count", "nunique", "skew", "corr", "quantile"}


def mend(code: str, namespace: Json, prompt: str, cells: Collection[str]) -> str:
    """`cells` is the source of the cells that have run."""

    def is_wanted(path: str) -> bool:
        """The prompt names the file, and no cell has. So no table in the kernel can stand in for it."""
        name = os.path.basename(path).casefold()
        return name in prompt.casefold() and not any(name in cell.casefold() for cell in cells)

    tables = {
        name: value for name, value in list(namespace.items()) if name[:1] != "_" and is_a(value, "pandas", "DataFrame")
    }
    if not python_code.visibly_writes(code):
        code = python_code.rewrite(code, lambda node, _: _imagined_file(node, tables, is_wanted))
        # A table that the code makes for itself is not the kernel's of that name.
        given = {name: tables[name] for name in python_code.read_first(code) & tables.keys()}
        for slip in (_misspelt_column, _misspelt_value, _lossy_conversion, _text_as_dates, _row_number):
            code = python_code.rewrite(code, partial(slip, tables=given))
        code = _guess_check(code, given, prompt) + python_code.rewrite(code, _unprinted)
    missing = sorted(python_code.read_first(code) & _IMPORTS.keys() - namespace.keys())
    return "\n".join([*(_IMPORTS[name] for name in missing), code])


def _imagined_file(node: ast.AST, tables: Json, is_wanted: Callable[[str], bool]) -> str | None:
    """They load a table that is already loaded, from a file that they make up."""
    match node:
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


def _column(node: ast.AST, tables: Json) -> tuple[str, str] | None:
    """The table and the column, if this reads one."""
    match node:
        case ast.Subscript(ast.Name(name), ast.Constant(str(column)), ast.Load()) if name in tables:
            return name, column
    return None


def _is_made(column: str, tree: ast.Module, before: ast.expr) -> bool:
    """Whether an earlier statement may have made or changed the column, so that the table no longer tells of it."""
    earlier = [node for one in tree.body if (one.end_lineno or 0) < before.lineno for node in ast.walk(one)]
    targets = [node for node in earlier if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)]
    renames = any(
        getattr(node, "attr", "") in ("rename", "columns", "assign", "merge", "agg", "replace") for node in earlier
    )
    return renames or any(repr(column) in ast.unparse(target.slice) for target in targets)


def _misspelt_column(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """They spell a column as the prompt does."""
    if not isinstance(node, ast.expr) or not (found := _column(node, tables)) or _is_made(found[1], tree, node):
        return None
    real = columns.real_column(tables[found[0]], found[1])
    return real and f"{found[0]}[{real!r}]"


def _selection(node: ast.AST, tree: ast.Module, tables: Json) -> tuple[str, str, str] | None:
    """The table, the column and the text, if this selects rows by that text."""
    match node:
        case ast.Compare(source, [ast.Eq() | ast.NotEq()], [ast.Constant(str(wanted))]):
            pass
        case ast.Call(ast.Attribute(ast.Attribute(source, "str"), "contains"), [ast.Constant(str(wanted))]):
            pass
        case _:
            return None
    found = _column(source, tables)
    return (*found, wanted) if found and not _is_made(found[1], tree, source) else None


def _misspelt_value(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """They have seen no values, so they guess the spelling, and silently select no rows."""
    if not (found := _selection(node, tree, tables)):
        return None
    name, column, wanted = found
    if isinstance(node, ast.Call) and columns.mentions(tables[name], column, wanted):
        return None
    real = columns.real_spelling(tables[name], column, wanted)
    return real and repr(real).join(ast.unparse(node).rsplit(repr(wanted), 1))


def _guess_check(code: str, tables: Json, prompt: str) -> str:
    """A line that stops the code, and lists a column's labels, if it selects by one that the model made up."""
    tree = python_code.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare) and (found := _selection(node, tree, tables)):
            name, column, wanted = found
            is_guess = not re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", prompt, re.IGNORECASE)
            if is_guess and wanted.strip().lower() not in _BLANKS and columns.lacks(tables[name], column, wanted):
                start, labels = f"No row has {wanted!r}. Use one of: ", f"{name}[{column!r}].dropna().unique().tolist()"
                return f"raise ValueError({start!r} + str({labels})){ADDED}\n"
    return ""


def _lossy_conversion(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """Converting "1,200" or "12 kg" directly either fails or, worse, silently gives a missing value."""
    match node:
        case ast.Call(ast.Attribute(_, "to_numeric"), [source, *_]):
            pass
        case ast.Call(ast.Attribute(source, "astype"), [kind]) if _NUMERIC_TYPE.match(ast.unparse(kind)):
            pass
        case _:
            return None
    if not (found := _column(source, tables)) or _is_made(found[1], tree, source):
        return None
    return columns.numbers_from_text(found[0], tables[found[0]], found[1])


def _text_as_dates(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """They take it that a CSV file's dates were parsed."""
    match node:
        case ast.Attribute(source, "dt") if (found := _column(source, tables)) and not _is_made(found[1], tree, source):
            if columns.holds_dates_as_text(tables[found[0]], found[1]):
                return f"pd.to_datetime({ast.unparse(source)}).dt"
    return None


def _row_number(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """Asked which row is the largest, they print its number, and not the row."""
    match node:
        case ast.Call(
            ast.Name("print"), [*labels, ast.Call(ast.Attribute(source, "idxmax" | "idxmin"), []) as number], []
        ):
            if (found := _column(source, tables)) and is_a(tables[found[0]].index, "pandas", "RangeIndex"):
                return f"print({', '.join([*map(ast.unparse, labels), f'{found[0]}.loc[{ast.unparse(number)}]'])})"
    return None


def _unprinted(node: ast.AST, tree: ast.Module) -> str | None:
    """They leave several results on lines of their own, of which Python shows only the last."""
    match node:
        case ast.Expr(ast.BinOp() | ast.Compare() | ast.Call(ast.Name("len" | "round")) as value):
            pass
        case ast.Expr(ast.Call(ast.Attribute(attr=method)) as value) if method in _SUMMARIES:
            pass
        case _:
            return None
    return f"print({ast.unparse(value)})" if node in tree.body[:-1] else None
