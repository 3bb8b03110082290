"""Mends slips that would make code fail. It happens before approval, so the user reads the code that will run."""

import ast
import os
from collections.abc import Iterator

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


def mend(code: str, namespace: Json) -> str:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return code
    lines = code.split("\n")
    for statement, replacement in reversed(list(_imagined_files(tree, code, namespace))):
        lines[statement.lineno - 1 : statement.end_lineno] = replacement
    code = "\n".join(lines).strip("\n") or code
    missing = sorted(python_code.read_first(code) & _IMPORTS.keys() - namespace.keys())
    return "\n".join([*(_IMPORTS[name] for name in missing), code])


def _imagined_files(tree: ast.Module, code: str, namespace: Json) -> Iterator[tuple[ast.stmt, list[str]]]:
    """Small models load a table that is already loaded, from a file that they make up."""
    tables = [name for name, value in namespace.items() if name[:1] != "_" and is_a(value, "pandas", "DataFrame")]
    if python_code.visibly_writes(code):
        return
    for statement in tree.body:
        match statement:
            case ast.Assign(
                [ast.Name(target)], ast.Call(ast.Attribute(ast.Name("pd"), reader), [ast.Constant(str(path)), *_])
            ):
                alone = (
                    sum(
                        other.lineno <= statement.end_lineno and other.end_lineno >= statement.lineno
                        for other in tree.body
                    )
                    == 1
                )
                if not reader.startswith("read_") or os.path.exists(os.path.expanduser(path)) or not alone:
                    continue
                if target in tables:
                    yield statement, []
                elif len(tables) == 1:
                    yield statement, [f"{target} = {tables[0]}.copy()"]
