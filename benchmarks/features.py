"""Times each feature through each interface, at a usual size and at ten times that, with a model that answers at once.

Run it from the top folder, as `-m benchmarks.features`. A ratio far above 10 is a fault.
"""

import os
import subprocess
import sys
import tempfile
import time

from tests.support.kernel import Kernel
from tests.support.server import Server, python

SETUP = """%load_ext agentnb
import asyncio, numpy as np, pandas as pd, tempfile
from agentnb import *
from agentnb.notebook.magics import loaded
def add(a: int, b: int): return a + b
def script(*replies): return ScriptedModel(replies)
quick = ScriptedModel(lambda _: "Fine.")
def magic(line, cell=None):
    shell = get_ipython()
    return shell.run_cell_magic("agent", line, cell) if cell else shell.run_line_magic(*line.split(" ", 1))
def calls(n): return script(*[ToolCall("add", {"a": i, "b": 1}) for i in range(n)], "Done.")
def frame(n): return pd.DataFrame(np.random.rand(n, 10)).add_prefix("c")
def facts(n): return pd.DataFrame({"content": [f"fact {i} about topic {i % 97}" for i in range(n)]})
def chat(agent, n):
    for i in range(n): agent.chat(f"Question {i}")
    return agent
LARGE = dict(max_turns=10**6, max_tokens_budget=10**9)
"""
# Each feature: its usual size, what to prepare, and what to time.
FEATURES = {
    "%%agent: cells in a conversation": (30, "%agent reset", "for i in range(n): magic('', f'Question {n} {i}')"),
    "%%agent: rows of a table that code reads": (
        10**6,
        "big = frame(n)",
        "magic('--yes', f'Run {n}: print(big.c0.sum())')",
    ),
    "%%agent: lines that code prints": (10**4, "", "magic('--yes', f'Run: for i in range({n}): print(i)')"),
    "%%agent: items of a list that code reads": (
        10**5,
        "items = list(range(n))",
        "magic('--yes', f'Run {n}: print(len(items))')",
    ),
    "%%agent: dicts in a list that code reads": (
        10**4,
        "records = [{'n': i} for i in range(n)]",
        "magic('--yes', f'Run {n}: print(len(records))')",
    ),
    "%%agent: characters of a prompt": (10**4, "", "magic('', 'a word, ' * (n // 8))"),
    "%%agent: columns of a table": (500, "wide = pd.DataFrame(columns=range(n))", "magic('', f'About @wide {n}')"),
    "%%agent --chain": (3, "", "for i in range(n): magic('--chain', f'Why {n} {i}?')"),
    "%agent undo: rows changed": (
        10**6,
        "big = frame(n); magic('--yes', f'Run {n}: big[\"c0\"] = 0')",
        "magic('agent undo')",
    ),
    "%memory import": (2000, "%project new p{n}\nrows = facts(n)", "magic('memory import rows')"),
    "%memory, shown": (2000, "%project use p{n}", "display(magic('memory '))"),
    "%memory search, 20 times": (2000, "%project use p{n}", "for i in range(20): magic(f'memory search topic {i}')"),
    "%memory export": (2000, "%project use p{n}", "magic(f'memory export m{n}.jsonl')"),
    "%%agent: in a project of memories": (2000, "%project use p{n}", "magic('', f'What of topic 5 {n}?')"),
    "%agent panel: memories": (2000, "%project use p{n}", "display(panel := Panel())"),
    "%project solo, with the panels open": (2000, "%project use p{n}", "magic('project solo')"),
    "AgentSession.chat: turns": (100, "", "chat(AgentSession(model=quick, context_window=8192, **LARGE), n)"),
    "AgentSession.achat: turns": (
        100,
        "agent = AgentSession(model=quick, context_window=8192, **LARGE)",
        "for i in range(n): await agent.achat('Hi')",
    ),
    "AgentSession.chat: turns on disk": (
        100,
        "disk = DiskSessionStore(tempfile.mkdtemp())",
        "last = chat(AgentSession(model=quick, store=disk, context_window=8192, **LARGE), n)",
    ),
    "AgentSession: resuming turns": (
        100,
        "last = chat(AgentSession(model=quick, store=disk, **LARGE), n)",
        "AgentSession(store=disk, session_id=last.session_id).history()",
    ),
    "AgentSession.chat: turns on a tape": (
        100,
        "",
        "chat(AgentSession(model=quick, context_window=8192, tape=f't{n}.jsonl', **LARGE), n)",
    ),
    "AgentSession.chat: tool calls": (
        20,
        "",
        "(long := AgentSession(model=calls(n), tools=[add], **LARGE)).chat('Go')",
    ),
    "run.trace and TraceExplorer: steps": (
        20,
        "(long := AgentSession(model=calls(n), tools=[add], **LARGE)).chat('Go')",
        "display(long.last_run.trace, TraceExplorer(long.last_run))",
    ),
    "SmartAgent.chat_sync: turns": (
        20,
        "smart = SmartAgent(quick, project_id='p2000')",
        "for i in range(n): smart.chat_sync(f'Topic {i}?')",
    ),
    "SmartAgent.chat: streamed words": (
        1000,
        "smart = SmartAgent(script('word ' * n))",
        "await smart.chat('Go', streaming_funct=len)",
    ),
    "SmartAgent.remember": (30, "", "for i in range(n): await smart.remember('context', '', f'fact {n} {i}')"),
    "bash, confined": (
        5,
        "shell = SmartAgent(script(*[ToolCall('bash', {'command': f'echo {i}'}) for i in range(n)], "
        "'Done.'), workspace_root='.', max_iterations=99); shell.set_auto_approve_all()",
        "shell.chat_sync('Go')",
    ),
    "Pup.run_sync": (100, "pup = Pup('Go.', model=quick)", "for i in range(n): pup.run_sync('Hi')"),
    "Pup.run, gathered": (100, "", "await asyncio.gather(*[pup.run('Hi') for _ in range(n)])"),
    "Pup.map: new rows": (1000, "rows = frame(n)", "pup.map(rows)"),
    "Pup.map: replayed rows": (1000, "pup.map(rows := frame(n))", "pup.map(rows)"),
    "Chain.run": (10, "chain = Chain.logic(model=quick)", "for i in range(n): chain.run(f'Why {n} {i}?')"),
    "Chain.arun": (10, "", "for i in range(n): await chain.arun(f'How {n} {i}?')"),
}
COMMANDS = ["--version", "doctor", "cron list", "tape list t1000.jsonl", "purge --project p20000 --yes"]


def reply(body):
    last = body["messages"][-1]
    prompt = last["content"].rpartition("\n\n")[2]
    return python(prompt.partition(": ")[2]) if last["role"] == "user" and prompt.startswith("Run") else "Fine."


def main(folder):
    server = Server()
    server.script = reply
    os.environ |= {"AGENTNB_HOME": f"{folder}/home", "AGENTNB_MODEL": "m", "AGENTNB_BASE_URL": server.url}
    kernel = Kernel(folder)
    kernel.must(SETUP + "magic('--yes', 'Run: 1'); magic('--chain', 'Hi')")
    for name, (size, prepare, work) in FEATURES.items():
        seconds = []
        for n in (size, 10 * size):
            kernel.must(f"n = {n}\n%agent reset\n{prepare.replace('p{n}', f'p{n}')}", timeout=600)
            start = time.perf_counter()
            kernel.must(work, timeout=600)
            seconds.append(time.perf_counter() - start)
        print(
            f"{name:<44}{size:>10,}{seconds[0] * 1000:>8.0f} ms{seconds[1] * 1000:>8.0f} ms"
            f"{seconds[1] / seconds[0]:>6.1f} x",
            flush=True,
        )
    kernel.close()
    for command in COMMANDS:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "agentnb", *command.split()], cwd=folder, capture_output=True, check=True)
        print(f"{'agentnb ' + command:<54}{(time.perf_counter() - start) * 1000:>8.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
