"""Draws the steps of a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentnb.engine.errors import require
from agentnb.engine.run import TraceRow

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_steps(steps: Sequence[TraceRow]) -> "Figure":
    pyplot = require("matplotlib.pyplot", "lab")
    figure: Figure = pyplot.figure(figsize=(8, 1.2 + 0.3 * len(steps)), layout="tight")
    time, tokens = figure.subplots(1, 2, sharey=True)
    labels = [f"{row.step} {row.name.rpartition('/')[2][:28]}".replace("$", r"\$") for row in steps]
    time.barh(labels, [row.seconds for row in steps], color=["C0" if row.kind == "model" else "C2" for row in steps])
    cached = [row.cached_tokens or 0 for row in steps]
    read = [row.input_tokens or 0 for row in steps]
    tokens.barh(labels, read, color="C0", label="input")
    tokens.barh(labels, cached, color="0.75", label="cached")
    tokens.barh(labels, [row.output_tokens or 0 for row in steps], left=read, color="C1", label="output")
    time.set_xlabel("seconds")
    time.invert_yaxis()
    tokens.set_xlabel("tokens")
    tokens.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    # The caller gets the figure, so pyplot must not show it a second time.
    pyplot.close(figure)
    return figure
