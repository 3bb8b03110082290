"""One run through a chain's steps."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agentnb.agents.face import Face, Options, Task, meter_for, perform, report
from agentnb.agents.prompt_builder import Template, history_variables
from agentnb.agents.recall import StoredCondition
from agentnb.agents.step import Sections, Step, objection
from agentnb.engine import scope
from agentnb.engine.events import Notice, ToolFinished
from agentnb.engine.messages import Json, Message, ToolCall, clip, digest
from agentnb.engine.session import Session
from agentnb.engine.tool import ToolResult, as_text
from agentnb.tools.place import Place


class ChainPass:
    def __init__(
        self, chain: Face, steps: Sequence[Step], message: Message, session: Session, place: Place, options: Options
    ) -> None:
        self.steps = steps
        self.chain, self.message, self.place, self.options = chain, message, place, options
        turns = session.turns[: session.position(options.turn_id)]
        longest = max(step.k_limit for step in steps)
        said = [one for turn in turns[-longest:] for one in (turn.messages[0], turn.closed()[-1])]
        self.history = [{"role": one.role, "content": one.text} for one in said]
        self.facts = tuple(entry.fact() for entry in options.run.recalled)
        self.variables: Json = {"user_input": message.text, "previous": message.text, "feedback": ""}
        self.variables["recall"] = "\n".join(fact.text for fact in self.facts)
        check = options.before_asking
        self.before_asking = check and (lambda model, _: check(model, session))

    def run(self, templates: list[Template | None]) -> None:
        steps, run, loops = self.steps, self.options.run, Counter[str]()
        inputs: dict[int, Any] = {}
        at, text, value, redo = 0, "", None, ""
        last = max(index for index, step in enumerate(steps) if not step.back_to)
        while at < len(steps):
            step, inputs[at] = steps[at], self.variables["previous"]
            step_text, step_value = self._do(step, templates[at], redo, is_last=at == last)
            result = step_text if step_value is None or isinstance(step.shape, Sections) else step_value
            at, redo = at + 1, ""
            if not step.back_to:
                if step_text.strip() or not step.optional:
                    text, value, self.variables["previous"] = step_text, step_value, result
                self.variables[step.name] = self.variables[step.output] = self.variables["previous"]
                continue
            self.variables[step.name] = self.variables[step.output] = result
            if (problem := objection(result)) and loops[step.name] < step.max_loops:
                loops[step.name] += 1
                at = next(index for index, other in enumerate(steps) if other.name == step.back_to)
                redo = f"\n\nAn earlier try was:\n{text}\n\nA check found this wrong with it, so mend it:\n{problem}"
                self.variables |= {"feedback": problem, "previous": inputs[at]}
            elif problem:
                notice = f"After {step.max_loops} more tries, the step {step.name} still objects: {clip(problem, 300)}"
                report(self.options, Notice(notice))
        run.text, run.value = text, value

    def _do(self, step: Step, template: Template | None, redo: str, is_last: bool) -> tuple[str, Any]:
        variables = self.variables | history_variables(self.history, step.k_limit)
        if template is None:
            return self._call(step, variables)
        redo = "" if "feedback" in template.names else redo
        prompt = template.render(variables)
        # The tape checks recalled memories apart, and never compares agentnb's own wording.
        keyed = [template.render(variables | {"recall": stand_in}) for stand_in in ("", "<recall>")]
        facts = tuple(replace(fact, text="") for fact in self.facts) if keyed[0] != keyed[1] else ()
        if template.is_built_in:
            used = {name: variables[name] for name in template.names & self.variables.keys() - {"recall"}}
            keyed = [
                step.name,
                digest(used, self.message.text, variables["history_dicts"] if keyed[0] != keyed[1] else None),
            ]
        key = digest(keyed, redo and [self.variables["feedback"], self.variables.get(step.output)])
        message = Message("user", prompt + redo, self.message.images, facts=facts, key=key)
        overrides = self.options.overrides | ({"model": step.model} if step.model else {})
        shape = (self.options.shape if is_last else None) or step.shape
        options = replace(
            self.options, overrides=overrides, step_name=step.name, shape=shape, tools=None, session=None, turn_id=None
        )
        options.conditions, options.parts, options.before_asking = [StoredCondition(self.place)], {}, self.before_asking
        run = options.run
        if step.pup:
            settings = (step.pup if step.pup.model or step.pup.base_url else self.chain).settings(options)
            settings.override(tape=self.place.settings.get("tape"))
            step.pup.answer(message, settings, options)
        else:
            settings = self.chain.settings(options)
            run.meter = meter_for(settings, spent=run.meter.tokens)
            task = Task(message, tools=step.tools, shape=shape, conditions=options.conditions, step_name=step.name)
            perform(replace(task, project=self.place.project_id, may_be_empty=step.optional), settings, options)
        return run.text.strip(), run.value

    def _call(self, step: Step, variables: Json) -> tuple[str, Any]:
        assert step.function
        start, call = time.perf_counter(), ToolCall(step.name)
        try:
            value = scope.resolve(step.function(**step.arguments(variables)))
        except Exception as error:
            report(self.options, ToolFinished(call, ToolResult(repr(error), "error"), time.perf_counter() - start))
            raise
        text = "" if value is None else value if isinstance(value, str) else as_text(value)
        report(self.options, ToolFinished(call, ToolResult(text), time.perf_counter() - start))
        return text, None if isinstance(value, str) else value
