"""The DataFrame that holds model text, which must stay text when a notebook shows it."""

import re
from typing import Any

import pandas as pd

_SENTENCE = re.compile(r"<td>(?=[^<]{30})")
# Each stands in one fixed form and width, so that a single rule lets nbval ignore what varies between runs.
_VOLATILE = {
    "seconds": lambda value: f"{value:8.2f} s",
    "replayed": lambda value: f"{value!s:>5}",
    "created": lambda value: f"{value:%Y-%m-%d %H:%M} UTC",
}


class Table(pd.DataFrame):
    """A DataFrame that is shown without maths typesetting, and alike under every version of pandas."""

    @property
    def _constructor(self) -> "type[Table]":
        return Table

    def _shown(self) -> pd.DataFrame:
        """The rows that pandas would show, as text. A long table is cut first, so that showing it stays cheap."""
        half = (pd.get_option("display.min_rows") or 10) // 2
        limit = pd.get_option("display.max_rows")
        cut = limit is not None and len(self) > limit
        part = pd.DataFrame(self.iloc[[*range(half), *range(-half, 0)]] if cut else self)
        columns = [[_cell(name, value) for value in part.iloc[:, at]] for at, name in enumerate(part.columns)]
        shown = pd.DataFrame(dict(enumerate(columns)), index=part.index, dtype=object).set_axis(part.columns, axis=1)
        if cut:
            gap = pd.DataFrame("...", index=["..."], columns=part.columns)
            shown = pd.concat([shown.iloc[:half], gap, shown.iloc[half:]])
        return shown

    def _size(self, shown: pd.DataFrame) -> str:
        return f"\n[{len(self)} rows x {self.shape[1]} columns]" if len(shown) != len(self) else ""

    def __repr__(self) -> str:
        shown = self._shown()
        return shown.to_string() + self._size(shown)

    def _repr_html_(self) -> str:
        shown = self._shown()
        # A wide table squeezes each column to its longest word, which would make towers of sentences.
        cells = _SENTENCE.sub(r'<td style="min-width:11em">', shown.to_html(border=0))
        return f'<div class="tex2jax_ignore mathjax_ignore">{cells}{self._size(shown)}</div>'


def _cell(column: Any, value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if column in _VOLATILE and isinstance(value, float | bool | pd.Timestamp):
        return _VOLATILE[column](value)
    text = f"{value:.10g}" if isinstance(value, float) else " ".join(str(value).split())
    width = pd.get_option("display.max_colwidth")
    return text if width is None or len(text) <= width + 20 else f"{text[: width + 17]}..."
