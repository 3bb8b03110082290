"""Reads Python code without running it: the names that it uses, whether it visibly writes, and its parts."""

import ast
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate

from IPython.core.inputtransformer2 import TransformerManager

from agentnb.models.signatures import parse_quietly

_WRITERS = re.compile(
    r"to_(csv|excel|parquet|pickle|sql|feather|hdf|stata|orc|gbq|file|netcdf|zarr|clipboard)|write\w*|sink_\w+|save\w*"
    r"|dump|tofile|imwrite|imsave|unlink|rmdir|rmtree|removedirs|mkdir|makedirs|touch|chmod|chown|truncate|copyfile|copytree"
    r"|symlink\w*|execute\w*|commit|read_sql\w*|sql|(insert|update|delete|replace)_(one|many)|upload\w*|put\w*|post|patch|send\w*"
    r"|urlopen|urlretrieve|connect|system|popen|exec|eval|__import__|getoutput|run_line_magic|run_cell_magic"
    r"|ExcelWriter|HDFStore|ZipFile|TarFile|GzipFile|File|FileHandler|memmap|open_memmap"
)
_WRITE_IF_GIVEN_A_PATH = ("to_json", "to_html", "to_markdown", "to_latex", "to_xml", "to_string")
_OUTWARD_MODULES = re.compile(
    r"os|shutil|subprocess|socket|requests|httpx|urllib|http|smtplib|ftplib|boto3|pathlib|Path|sqlite3|sqlalchemy"
)
_SCOPES = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef)
_CHANGES_IN_PLACE = {"append", "extend", "insert", "pop", "remove", "clear", "update", "sort", "reverse", "fill"}


@lru_cache(maxsize=256)
def parse(code: str) -> ast.Module:
    """Code that does not parse cannot run either, so it counts as empty."""
    try:
        return parse_quietly(TransformerManager().transform_cell(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def rewrite(code: str, change: Callable[[ast.AST, ast.Module], str | None]) -> str:
    """Replace each part for which `change` gives text, and keep the rest as written. Only valid Python is changed."""
    try:
        tree, data = parse_quietly(code), code.encode()
        starts = [0, *accumulate(map(len, data.splitlines(keepends=True)))]
        edits = [
            (starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset, text)
            for node in ast.walk(tree)
            if isinstance(node, ast.expr | ast.stmt) and node.end_lineno and node.end_col_offset
            if (text := change(node, tree)) is not None
        ]
        limit = len(data)
        for start, end, text in sorted(edits, reverse=True):
            if end <= limit:
                data, limit = data[:start] + text.encode() + data[end:], start
        return data.decode().strip("\n") if parse_quietly(data).body else code
    except (SyntaxError, ValueError, RecursionError):
        return code


def names(code: str) -> set[str]:
    return {node.id for node in ast.walk(parse(code)) if isinstance(node, ast.Name)} | bound(code)


def bound(code: str) -> set[str]:
    """The kernel's names that the code assigns, imports or deletes."""
    return set(_bindings(parse(code)))


def _bindings(node: ast.AST) -> Iterator[str]:
    match node:
        case (
            ast.Name(name, ast.Store() | ast.Del())
            | ast.FunctionDef(name)
            | ast.AsyncFunctionDef(name)
            | ast.ClassDef(name)
        ):
            yield name
        case ast.ExceptHandler(_, str(name), body):
            yield from (name, *(inner for statement in body for inner in _bindings(statement)))
        case ast.alias(name, alias):
            yield alias or name.partition(".")[0]
        case _ if not isinstance(node, _SCOPES):
            for child in ast.iter_child_nodes(node):
                yield from _bindings(child)


def read_first(code: str) -> set[str]:
    """The names whose earlier values the code depends on."""
    needed, made = set[str](), set[str]()
    for statement in parse(code).body:
        nodes = list(ast.walk(statement))
        made_here = {node.arg for node in nodes if isinstance(node, ast.arg)}
        made_here |= {
            name for node in nodes if isinstance(node, ast.For | ast.comprehension) for name in _bindings(node.target)
        }
        targets = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
        used = {
            node.id
            for node in nodes
            if isinstance(node, ast.Name) and (isinstance(node.ctx, ast.Load) or node in targets)
        }
        needed |= used - made - made_here
        made.update(_bindings(statement))
    return needed


def changed(code: str) -> set[str]:
    """The names that the code visibly rebinds or changes in place."""
    found, aliases = set[str](), []
    for node in ast.walk(parse(code)):
        match node:
            case ast.Assign([ast.Name(alias)], ast.Name(name)):
                aliases.append((alias, name))
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
                found.add(root(node))
            case ast.Call(ast.Attribute(owner, method), _, keywords):
                adds_to_a_set = method == "add" and isinstance(owner, ast.Name)
                if adds_to_a_set or method in _CHANGES_IN_PLACE or any(word.arg == "inplace" for word in keywords):
                    found.add(root(owner))
    for alias, name in reversed(aliases):
        if alias in found:
            found.add(name)
    return (found | bound(code)) - {""}


def root(node: ast.AST) -> str:
    """The name that an attribute or a selection starts from."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def visibly_writes(code: str) -> bool:
    """Whether it seems to reach files, databases or the network. It errs towards yes, and is no sandbox."""
    return any(map(_reaches_out, ast.walk(parse(code))))


def _reaches_out(node: ast.AST) -> bool:
    match node:
        case ast.Name(name) | ast.alias(name) | ast.ImportFrom(str(name)):
            return bool(_OUTWARD_MODULES.fullmatch(name.partition(".")[0]))
        case ast.Constant(str(text)):
            return bool(re.match(r"\w+://", text))
        case ast.Call(ast.Attribute(attr="open") | ast.Name("open") as opener, given, words):
            modes = [*given[isinstance(opener, ast.Name) :][:2], *(word.value for word in words if word.arg == "mode")]
            return not all(isinstance(mode, ast.Constant) and mode.value in ("r", "rb", "rt") for mode in modes)
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name), given, words):
            has_path = given or any(word.arg in ("buf", "path_or_buf") for word in words)
            return bool(_WRITERS.fullmatch(name) or (name in _WRITE_IF_GIVEN_A_PATH and has_path))
    return False
