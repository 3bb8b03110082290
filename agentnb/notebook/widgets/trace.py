"""The trace explorer and the guard meters."""

import json

import ipywidgets as ui

from agentnb.engine.messages import clip
from agentnb.engine.run import Run
from agentnb.notebook.markup import QUIET, code_block, escape
from agentnb.notebook.widgets.base import BLUE, GREEN, RED, RunPart, bar, page, row

_NO_RUN = page(f'<div style="{QUIET}">Nothing has been asked yet.</div>')


class TraceExplorer(RunPart):
    """A timeline of a run's steps, and the detail of the chosen one."""

    def __init__(self, run: Run | None = None) -> None:
        super().__init__(run)
        self.timeline, self.detail = ui.HTML(), ui.HTML()
        self.step = ui.Dropdown(description="Step", layout={"width": "28em"}, style={"description_width": "3em"})
        self.step.observe(lambda _: self._show_detail(), "value")
        self.children = [self.timeline, self.step, self.detail]
        self.watch()

    def refresh(self) -> None:
        steps = self.run.steps if self.run else []
        total, start, rows = sum(step.seconds for step in steps) or 1, 0.0, []
        labels = [f"{step.step}. {step.name.rpartition('/')[2]}" for step in steps]
        for step, label in zip(steps, labels, strict=True):
            colour = RED if step.status != "ok" else BLUE if step.kind == "model" else GREEN
            rows.append(row(label, bar(start / total, step.seconds / total, colour), f"{step.seconds:.2f} s"))
            start += step.seconds
        self.timeline.value = page("".join(rows)) if rows else _NO_RUN
        self.step.options = [(label, at) for at, label in enumerate(labels)]
        self.step.value = len(steps) - 1 if steps else None
        self._show_detail()

    def _show_detail(self) -> None:
        if self.run is None or self.step.value is None or self.step.value >= len(self.run.steps):
            self.detail.value = ""
            return
        step = self.run.steps[self.step.value]
        tokens = (
            step.input_tokens
            and f"{step.input_tokens:,} tokens in ({step.cached_tokens:,} cached), {step.output_tokens:,} out"
        )
        facts = ", ".join(str(fact) for fact in (step.kind, step.status, tokens, step.replayed and "replayed") if fact)
        given = step.arguments and (
            step.arguments.get("code") or json.dumps(step.arguments, indent=2, ensure_ascii=False)
        )
        parts = {"Arguments": given, "Result": step.result}
        body = "".join(f"<b>{name}</b>{code_block(clip(str(text), 10_000))}" for name, text in parts.items() if text)
        self.detail.value = page(f'<div style="{QUIET}">{escape(facts)}</div>{body}')


class GuardMeters(RunPart):
    """How much of each guard a run has used."""

    def __init__(self, run: Run | None = None) -> None:
        super().__init__(run)
        self.meters = ui.HTML()
        self.children = [self.meters]
        self.watch()

    def refresh(self) -> None:
        rows = [
            row(
                name + " (tripped)" * tripped,
                bar(0, min(1, used / limit), RED if tripped else BLUE),
                f"{used:,} of {limit:,}",
            )
            for name, used, limit, tripped in (self.run.meter.rows() if self.run else ())
        ]
        self.meters.value = page("".join(rows)) if rows else _NO_RUN
