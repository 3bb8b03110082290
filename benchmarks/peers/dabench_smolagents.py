"""One DABench question through smolagents' CodeAgent, under the same limits as the other arms."""

import json
import sys

import pandas as pd
from smolagents import CodeAgent, OpenAIServerModel

task = json.load(sys.stdin)
model = OpenAIServerModel(task["model"], f"{task['base_url']}/v1", "none", temperature=0, max_tokens=300)
# Three steps, and the final call that it makes when they run out, are four model calls.
imports = ["pandas.*", "numpy.*", "scipy.*", "sklearn.*"]
agent = CodeAgent([], model, max_steps=3, additional_authorized_imports=imports, verbosity_level=-1)
answer = agent.run(task["prompt"], additional_args={"df": pd.read_csv(task["table"])})
counts = [step.token_usage.input_tokens for step in agent.memory.steps if getattr(step, "token_usage", None)]
print(f"\n{json.dumps([str(answer), counts])}")
