"""Mends how small models compute statistics, and how they read a test's result."""

import ast
import re
from functools import partial

from agentnb.engine.messages import Json
from agentnb.engine.tool import ADDED
from agentnb.notebook import python_code

_PAIRED = {"pearsonr", "spearmanr", "kendalltau", "linregress", "ttest_rel"}
_UNPAIRED = {"skew", "kurtosis", "shapiro", "normaltest", "anderson", "kstest", "ttest_ind", "f_oneway", "percentile"}
_OF_NORMALITY = {"shapiro", "normaltest", "jarque_bera"}
_STATISTIC_THEN_P = _OF_NORMALITY | {"kstest", "ttest_ind", "ttest_rel", "f_oneway"}
_P_VALUE = re.compile(r"(\w+_)?p_?val(ue)?", re.IGNORECASE)
_SHARE = r"(0?\.\d+|\d+(?:\.\d+)? ?%)"
_LEVEL = re.compile(
    rf"(?:alpha|\u03b1|significance|p-value)\b[^.\d\n]{{0,40}}{_SHARE}|{_SHARE} (?:significance|level)", re.IGNORECASE
)
_OF_POPULATION = re.compile(r"population (formula|(standard deviation|variance) (of|formula))")
_UNREPEATABLE = r"statsmodels|\.sample\(|random"
_NOT_ONCE = (ast.For, ast.While, ast.comprehension, ast.Lambda)


def mend(code: str, tables: Json, prompt: str) -> str:
    for misreading in (_distribution_as_test, _sample_formula):
        code = python_code.rewrite(code, partial(misreading, prompt=prompt.lower()))
    for slip in (_test_of_each_value, _gaps):
        code = python_code.rewrite(code, partial(slip, tables=tables))
    return _with_verdict(python_code.rewrite(code, _p_value_first), prompt)


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name)):
            return name
    return ""


def _gaps(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """One missing value makes SciPy's result nan, which they then report as no effect."""
    if not isinstance(node, ast.Call) or _called(node) not in _PAIRED | _UNPAIRED:
        return None
    samples = [one for one in node.args if isinstance(one, ast.Subscript) and isinstance(one.slice, ast.Constant)]
    names = [ast.literal_eval(sample.slice) for sample in samples]
    table = tables.get(python_code.root(samples[0])) if samples else None
    if table is None or not all(name in table.columns for name in names) or not table[names].isna().any(axis=None):
        return None
    whole: dict[ast.AST, str]
    if _called(node) in _UNPAIRED:
        whole = {sample: f"{ast.unparse(sample)}.dropna()" for sample in samples}
    elif len(samples) == 2 and len({ast.unparse(sample.value) for sample in samples}) == 1:
        whole = {one: f"{ast.unparse(one.value)}.dropna(subset={names})[{ast.unparse(one.slice)}]" for one in samples}
    else:
        return None
    parts = [whole.get(part) or ast.unparse(part) for part in (*node.args, *node.keywords)]
    return f"{ast.unparse(node.func)}({', '.join(parts)})"


def _distribution_as_test(node: ast.AST, tree: ast.Module, prompt: str) -> str | None:
    """For the Kolmogorov-Smirnov test, they hand the sample to its distribution, or give nothing to compare with."""
    match node:
        case ast.Call(_, [sample], []) if _called(node) in ("kstwobign", "kstest", "ks_1samp", "ks_2samp"):
            if "normal" in prompt:
                return f"stats.kstest(stats.zscore(pd.Series({ast.unparse(sample)}).dropna()), 'norm')"
    return None


def _sample_formula(node: ast.AST, tree: ast.Module, prompt: str) -> str | None:
    """Asked for the population's spread, they take pandas' default, which is the sample's."""
    match node:
        case ast.Call(ast.Attribute(attr="std" | "var") as method, [], []) if _OF_POPULATION.search(prompt):
            is_seen_to = re.search(r"ddof|- 1\)", ast.unparse(tree))
            if not is_seen_to and not re.search(
                r"(?<!not the )\bsample|ddof|estimat|unbiased|not (use )?the pop", prompt
            ):
                return f"{ast.unparse(method)}(ddof=0)"
    return None


def _p_value_first(node: ast.AST, tree: ast.Module) -> str | None:
    """They take a test's statistic for its p-value."""
    match node:
        case ast.Assign([ast.Tuple([ast.Name(first), ast.Name(second)])], test) if _names_p_value(first, test):
            return None if _names_p_value(second, test) else f"{second}, {first} = {ast.unparse(test)}"
        case ast.Assign([ast.Name(name)], ast.Subscript(test, ast.Constant(0))) if _names_p_value(name, test):
            return f"{name} = {ast.unparse(test)}[1]"
    return None


def _names_p_value(name: str, test: ast.AST) -> bool:
    """Beside a correlation, a bare p may stand for Pearson."""
    if _called(test) in ("pearsonr", "spearmanr"):
        return bool(_P_VALUE.fullmatch(name))
    return _called(test) in _STATISTIC_THEN_P and (name == "p" or bool(_P_VALUE.fullmatch(name)))


def _test_of_each_value(node: ast.AST, tree: ast.Module, tables: Json) -> str | None:
    """They apply a test to each value of a column, which gives only nan."""
    match node:
        case ast.Call(ast.Attribute(sample, "apply"), [ast.Lambda(_, ast.Subscript(test, at))], []):
            found = re.fullmatch(r"(\w+)\['([^']+)'\](\.dropna\(\))?", ast.unparse(sample))
            if found and isinstance(test, ast.Call) and _called(test) in _OF_NORMALITY:
                column = tables.get(found[1], {}).get(found[2])
                if getattr(column, "ndim", 0) == 1 and column.dtype.kind in "iuf":
                    return f"{ast.unparse(test.func)}({ast.unparse(sample)})[{ast.unparse(at)}]"
    return None


def _with_verdict(code: str, prompt: str) -> str:
    """They read a test of normality backwards, so an added line prints what it means."""
    nodes = list(ast.walk(python_code.parse(code)))
    tests = {ast.unparse(node): node for node in nodes if isinstance(node, ast.Call) and _is_of_normality(node)}
    if len(tests) != 1 or any(isinstance(node, _NOT_ONCE) for node in nodes) or re.search(_UNREPEATABLE, code):
        return code
    [test] = tests.values()
    if any(isinstance(node, ast.IfExp | ast.BoolOp) and _is_conditional(test, node) for node in nodes):
        return code
    shares = {float(text.rstrip(" %")) / (100 if "%" in text else 1) for text in map("".join, _LEVEL.findall(prompt))}
    if len(shares) > 1 or (level := max(shares, default=0.05)) > 0.2:
        return code
    call = f"{ast.unparse(test.func)}({', '.join(map(ast.unparse, test.args))}, nan_policy='omit')"
    verdict = f"'is not normal' if {call}.pvalue.min() < {level} else 'looks normal'"
    holder = [node for node in nodes if isinstance(node, ast.stmt) and test in ast.walk(node)][-1]
    line = f"print('At the {level} level, the sample', {verdict}){ADDED}\n{' ' * holder.col_offset}"

    def add(node: ast.AST, tree: ast.Module) -> str | None:
        is_holder = isinstance(node, ast.stmt) and (node.lineno, node.col_offset) == (holder.lineno, holder.col_offset)
        return f"{line}{ast.get_source_segment(code, node)}" if is_holder else None

    return python_code.rewrite(code, add)


def _is_of_normality(test: ast.Call) -> bool:
    match test.args:
        case [_] if not test.keywords:
            return _called(test) in _OF_NORMALITY
        case [ast.Call() as sample, ast.Constant("norm")] if not test.keywords:
            return _called(test) == "kstest" and _called(sample) == "zscore"
    return False


def _is_conditional(test: ast.Call, node: ast.IfExp | ast.BoolOp) -> bool:
    always_run = node.test if isinstance(node, ast.IfExp) else node.values[0]
    return test in ast.walk(node) and test not in ast.walk(always_run)
