"""Mends the slips of small models, before approval. Code that would give a right result keeps its meaning."""

import ast
import keyword
import os
import re
from collections.abc import Collection
from functools import partial

from agentnb.engine.messages import Json
from agentnb.engine.tool import ADDED
from agentnb.notebook import columns, python_code, statistics_slips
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
_COUNTS_GAPS = re.compile(r"(is|not)(na|null)\(\)\.(sum|mean|any|all)")
_NUMERIC_TYPE = re.compile(r"'?(int|float)", re.IGNORECASE)
_SUMMARIES = {"mean", "median", "std", "var", "sum", "min", "max", "count", "nunique", "skew", "corr", "quantile"}


def mend(code: str, namespace: Json, prompt: str, cells: Collection[str]) -> str:
    """`cells` is the source of the cells that have run."""
    tables = {
        name: value for name, value in list(namespace.items()) if name[:1] != "_" and is_a(value, "pandas", "DataFrame")
    }
    code = _without_closing_words(code)
    if not python_code.visibly_writes(code):
        code = python_code.rewrite(code, partial(_imagined_file, tables=tables, prompt=prompt, cells=cells))
        for slip in (_misspelt_column, _lossy_conversion, _text_as_dates, _text_in_correlation, _row_number):
            code = python_code.rewrite(code, partial(slip, tables=tables))
        code = statistics_slips.mend(python_code.rewrite(code, _unprinted), tables, prompt)
        code = _label_check(code, tables, prompt) + code
    missing = sorted(python_code.read_first(code) & _IMPORTS.keys() - namespace.keys())
    return "\n".join([*(_IMPORTS[name] for name in missing), code])


def _names(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE))


def _without_closing_words(code: str) -> str:
    """They end the block with their answer, which is not Python. What it names is printed instead."""
    if python_code.parse(code).body:
        return code
    for line in re.finditer(r"\n(?=[^\s#)\]}])(?!\w+ *[-+*/.,(\[=])(\w*)", code):
        start, rest = code[: line.start()], code[line.start() :]
        if not keyword.iskeyword(line[1]) and not re.search(r"=|print", rest):
            named = sorted(
                name for name in python_code.bound(start) if re.search(rf"(?<!\w){name}(?![\w(]|\.\w)", rest)
            )
            if named:
                return "\n".join([start, *(f"print('{name}:', {name})" for name in named)])
    return code


def _imagined_file(node: ast.AST, tree: ast.Module, tables: Json, prompt: str, cells: Collection[str]) -> str | None:
    """They load a table that is already loaded, from a file that they make up, and go on to use its columns."""
    match node:
        case ast.Assign([ast.Name(target)], ast.Call(ast.Attribute(_, reader), [ast.Constant(str(path)), *_])):
            source, file = ast.unparse(tree), os.path.basename(path)
        case _:
            return None
    if not reader.startswith("read_") or source.count(".read_") > 1 or os.path.exists(os.path.expanduser(path)):
        return None
    if _names(prompt, file) and not any(_names(cell, file) for cell in cells):
        return None
    name = next(iter(tables)) if len(tables) == 1 and target in ("df", "data") else target
    used = {part.value if isinstance(part, ast.Constant) else getattr(part, "attr", None) for part in ast.walk(tree)}
    if name not in tables or used.isdisjoint(tables[name].columns):
        return None
    return "" if name == target else f"{target} = {name}.copy()"


def _column(node: ast.AST, tree: ast.Module, tables: Json) -> tuple[str, str] | None:
    """The table and the column, if this reads one as it is now, before the code has run."""
    match node:
        case ast.Subscript(ast.Name(name), ast.Constant(str(column)), ast.Load()) if name in tables:
            for statement in tree.body:
                if node in ast.walk(statement):
                    is_plain = isinstance(statement, ast.Assign | ast.Expr) and not _hides(statement, name)
                    return (name, column) if is_plain or _keeps(statement, name, column) else None
                if not _keeps(statement, name, column):
                    return None
    return None


def _hides(statement: ast.stmt, name: str) -> bool:
    nodes = list(ast.walk(statement))
    local = [node.arg for node in nodes if isinstance(node, ast.arg)]
    return name in local or any(
        _names(ast.unparse(one.target), name) for one in nodes if isinstance(one, ast.comprehension)
    )


def _keeps(statement: ast.stmt, name: str, column: str) -> bool:
    """Whether the statement surely leaves the column's values as they are, though it may drop rows."""
    match statement:
        case ast.Assign([ast.Subscript(ast.Name(owner), ast.Constant(other))]) if owner == name:
            return other != column
        case ast.Assign(
            [ast.Name(target)], ast.Subscript(ast.Name(owner)) | ast.Call(ast.Attribute(ast.Name(owner), "dropna"))
        ) if target == owner == name:
            return True
        case ast.Assign(_, ast.Name(owner)) if owner == name:
            return False
    return name not in python_code.changed(ast.unparse(statement)) and not _hides(statement, name)


def _misspelt_column(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """They spell a column as the prompt does."""
    if not (found := _column(node, tree, tables)):
        return None
    real = columns.real_column(tables[found[0]], found[1])
    return real and f"{found[0]}[{real!r}]"


def _label_check(code: str, tables: Json, prompt: str) -> str:
    """They have seen no values, so they guess a label and silently select no rows. This line stops the code."""
    tree = python_code.parse(code)
    for node in ast.walk(tree):
        match node:
            case ast.Compare(source, [ast.Eq() | ast.NotEq()], [ast.Constant(str(wanted))]):
                test = f"eq({wanted!r})"
            case ast.Call(ast.Attribute(ast.Attribute(source, "str"), "contains"), [ast.Constant(str(wanted))], words):
                if not all(word.arg in ("case", "na") and isinstance(word.value, ast.Constant) for word in words):
                    continue
                test = f"str.contains({', '.join([repr(wanted), *map(ast.unparse, words)])})"
            case _:
                continue
        if not (found := _column(source, tree, tables)) or wanted.strip().lower() in _BLANKS:
            continue
        name, column = found
        if isinstance(node, ast.Call) and (
            not wanted.isalnum() or columns.mentions(tables[name], column, wanted, "case=False" in test)
        ):
            continue
        other = columns.holder_in_place_of(tables[name], column, wanted)
        if other and (
            _names(code, other) or _names(prompt, f"{column} {wanted}") or _names(prompt, f"{column} is {wanted}")
        ):
            continue
        is_guess = not _names(prompt, wanted) and not _names(prompt, f"{wanted}s")
        if other:
            advice = repr(f"{wanted!r} is not in the column {column!r}. It is in the column {other!r}.")
        elif labels := columns.labels_in_place_of(name, tables[name], column, wanted, is_guess):
            advice = f"{f'No row has {wanted!r}. There are: '!r} + str({labels})"
        else:
            continue
        return f"assert {ast.unparse(source)}.{test}.any(), {advice}{ADDED}\n"
    return ""


def _lossy_conversion(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """Converting "1,200" or "$5" directly either fails or, worse, silently gives a missing value."""
    match node:
        case ast.Call(ast.Attribute(_, "to_numeric"), [source, *_]) if not _COUNTS_GAPS.search(ast.unparse(tree)):
            pass
        case ast.Call(ast.Attribute(source, "astype"), [kind]) if _NUMERIC_TYPE.match(ast.unparse(kind)):
            pass
        case _:
            return None
    found = _column(source, tree, tables)
    return columns.numbers_from_text(found[0], tables[found[0]], found[1]) if found else None


def _text_as_dates(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """They take it that a CSV file's dates were parsed."""
    match node:
        case ast.Attribute(source, "dt") if found := _column(source, tree, tables):
            if columns.holds_dates_as_text(tables[found[0]], found[1]):
                return f"pd.to_datetime({ast.unparse(source)}).dt"
    return None


def _text_in_correlation(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """They correlate a whole table, or some of its rows, though it has columns of text."""
    match node:
        case ast.Call(
            ast.Attribute(ast.Name(name) | ast.Subscript(ast.Name(name), ast.Compare() | ast.BinOp()), "corr"),
            [],
            words,
        ):
            if name in tables and columns.has_words(tables[name]) and all(word.arg == "method" for word in words):
                return f"{ast.unparse(node.func)}({', '.join([*map(ast.unparse, words), 'numeric_only=True'])})"
    return None


def _row_number(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """Asked which row is the largest, they print its number, and not the row."""
    match node:
        case ast.Call(
            ast.Name("print"), [*labels, ast.Call(ast.Attribute(source, "idxmax" | "idxmin"), []) as number], []
        ):
            if (found := _column(source, tree, tables)) and is_a(tables[found[0]].index, "pandas", "RangeIndex"):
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
