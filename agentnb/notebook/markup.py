"""Renders model text as HTML in which it stays text: no raw HTML, no remote image, and no accidental maths."""

import html
import re
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

QUIET = "opacity:0.75;font-size:0.88em"
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# As in Pandoc: a formula hugs its dollars and is not followed by a digit, so "$5 and $10" is money.
_FORMULA = re.compile(
    r"\$\$([^$]{1,2000})\$\$|\\\[(.{1,2000}?)\\\]|\\\((.{1,500}?)\\\)|\$(?![\s\d])([^$\n]{1,500})(?<!\s)\$(?!\d)",
    re.DOTALL,
)
_UNSAFE_TEX = re.compile(
    r"\\(href|url|require|style|class|cssId|data|unicode|mmlToken|bbox|def|let|(re)?new\w+|includegraphics|setOptions)"
)


def plain(text: str) -> str:
    """Control characters could redraw a terminal, or make code read differently from how it runs."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def escape(text: str) -> str:
    return html.escape(plain(text), quote=False)


def block(content: str, style: str = "") -> str:
    """A container that MathJax leaves alone."""
    return f'<div class="agentnb tex2jax_ignore mathjax_ignore"{f" style={style!r}" if style else ""}>{content}</div>'


def code_block(code: str) -> str:
    return f'<pre style="white-space:pre-wrap;margin:0.4em 0 0.4em 1.2em"><code>{escape(code)}</code></pre>'


def folded(summary: str, content: str, *, is_open: bool = False) -> str:
    heading = f'<summary style="cursor:pointer;{QUIET}">{escape(summary)}</summary>'
    return f"<details{' open' * is_open}>{heading}{content}</details>"


def question(detail: str) -> str:
    """What the user reads before answering. Its indented lines are code."""
    parts = []
    for is_code, lines in groupby(detail.split("\n"), lambda line: line.startswith("    ")):
        if is_code:
            parts.append(code_block("\n".join(line[4:] for line in lines)))
        else:
            parts += [f"<div>{escape(line)}</div>" for line in lines]
    return "".join(parts)


def markdown(text: str) -> str:
    rendered: str = _parser().render(plain(text))
    return rendered


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    parser = (
        MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")
    )
    parser.inline.ruler.before("escape", "formula", _find_formula)
    parser.add_render_rule("formula", _render_formula)
    parser.add_render_rule("text", _render_text)
    return parser


def _find_formula(state: Any, silent: bool) -> bool:
    found = _FORMULA.match(state.src, state.pos, state.posMax)
    if not found or _UNSAFE_TEX.search(found[0]):
        return False
    if not silent:
        fence = "$$" if found[1] or found[2] else "$"
        state.push("formula", "", 0).content = fence + next(filter(None, found.groups())) + fence
    state.pos = found.end()
    return True


def _render_formula(renderer: Any, tokens: Sequence[Any], index: int, options: Any, env: Any) -> str:
    return f'<span class="tex2jax_process mathjax_process">{escape(tokens[index].content)}</span>'


def _render_text(renderer: Any, tokens: Sequence[Any], index: int, options: Any, env: Any) -> str:
    # Some viewers typeset whatever they find. None matches dollars across elements.
    return escape(tokens[index].content).replace("$", "<span>$</span>")
