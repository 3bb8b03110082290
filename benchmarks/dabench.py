"""Right answers per second on InfiAgent-DABench: `%%agent` with default settings, a bare loop, and smolagents.

The model's code runs unchecked, so start this through `benchmarks/sealed`.
"""

import argparse
import contextlib
import io
import json
import os
import random
import re
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import pandas as pd

from agentnb.engine.settings import Settings

MAX_CALLS, MAX_TOKENS = 4, 300
# The model's code can keep smolagents' interpreter busy for far longer than any answer takes.
PEER_SECONDS = 600
NUMBER = re.compile(r"-?\d[\d,]*\.?\d*(?:e-?\d+)?")


def prompt_of(question):
    return f"{question['question']}\n{question['constraints']}\n{question['format']}"


def holds(label, text):
    try:
        wanted = float(label)
    except ValueError:
        return re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text, re.IGNORECASE) is not None
    decimals = len(label.partition(".")[2])
    found = [float(number.replace(",", "")) for number in NUMBER.findall(text)]
    # Rounding to a small whole number would let almost any fraction pass for 0 or 1.
    may_round = decimals or abs(wanted) >= 100
    return any(abs(number - wanted) < 1e-6 or (may_round and round(number, decimals) == wanted) for number in found)


def score(question, answer):
    """Right: no code, and every label in the first 400 characters, rounded or not. Strict: the paper's rule."""
    labels = question["answers"]
    right = "```" not in answer and all(holds(label, answer[:400]) for label in labels.values())
    given = dict(re.findall(r"@(\w+)\[(.*?)\]", answer))
    return right, all(name in given and same(given[name], label) for name, label in labels.items())


def same(given, label):
    with contextlib.suppress(ValueError):
        return abs(float(given) - float(label)) < 1e-6
    return given == label


def ask_agentnb(prompt, table, options):
    from IPython.core.interactiveshell import InteractiveShell

    import agentnb

    shell = InteractiveShell.instance()
    shell.reset(new_session=False)
    agentnb.load_ipython_extension(shell)
    agentnb.configure(model=options.model, base_url=options.base_url, tape="off", max_tokens_per_response=MAX_TOKENS)
    shell.run_cell(f"import pandas as pd\ndf = pd.read_csv({str(table)!r})")
    cell = shell.run_cell(f"%%agent --yes --out run --max-turns {MAX_CALLS}\n{prompt}")
    if "run" not in shell.user_ns:
        cell.raise_error()
    run = shell.user_ns["run"]
    log = [f"{row.kind}: {row.arguments['code'] + ' => ' if row.arguments else ''}{row.result}" for row in run.steps]
    return run.text, [(reply.usage.input_tokens, reply.usage.cached_tokens) for reply in run.replies], log


def ask_bare(prompt, table, options):
    """Three sentences, one worked exchange, the columns, one fenced block a reply, and its output sent back."""
    namespace = {"pd": pd, "df": pd.read_csv(table)}
    columns = ", ".join(f"{name} ({dtype})" for name, dtype in namespace["df"].dtypes.items())
    system = (
        "You answer questions about the pandas DataFrame df, which is already loaded. "
        "Reply with one Python code block that prints what you need. "
        "When you have seen its output, give the answer with no code."
    )
    said = [
        "What is the largest a?\n\nUse the variable df. Its columns: a (int64)",
        "```python\nprint(df['a'].max())\n```",
        "Output:\n7",
        "The largest a is 7.",
        f"{prompt}\n\nUse the variable df. Its columns: {columns}",
    ]
    counts = []
    for _ in range(MAX_CALLS):
        messages = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(said)]
        sampling = {"temperature": 0, "repeat_penalty": 1.0, "num_ctx": 8192, "num_predict": MAX_TOKENS}
        body = {"model": options.model, "messages": [{"role": "system", "content": system}, *messages], "stream": False}
        body |= {"options": sampling | {"stop": ["\n```\n"]}, "truncate": False, "shift": False}
        reply = httpx.post(f"{options.base_url}/api/chat", json=body, timeout=900).json()
        text = reply.get("message", {}).get("content", "")
        counts.append((reply.get("prompt_eval_count", 0), 0))
        if not (block := re.search(r"```python\n(.*?)(```|\Z)", text, re.DOTALL)):
            return text, counts, [*said[5:], text]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                exec(block[1], namespace)
            except (Exception, SystemExit) as error:
                print(f"{type(error).__name__}: {error}")
        said += [f"```python\n{block[1].rstrip()}\n```", f"Output:\n{printed.getvalue()[:1500]}"]
    return "", counts, said[5:]


def ask_smolagents(prompt, table, options):
    task = {"prompt": prompt, "table": str(table), "model": options.model, "base_url": options.base_url}
    command = [options.peers, str(Path(__file__).with_name("peers") / "dabench_smolagents.py")]
    try:
        done = subprocess.run(
            command, input=json.dumps(task), capture_output=True, text=True, check=True, timeout=PEER_SECONDS
        )
    except subprocess.TimeoutExpired:
        return "", [], [f"No answer in {PEER_SECONDS} s."]
    answer, counts = json.loads(done.stdout.splitlines()[-1])
    return answer, [(count, 0) for count in counts], [answer]


def choose(folder, level, half, sample):
    questions = [json.loads(line) for line in (folder / "questions.jsonl").read_text("utf-8").splitlines()]
    tuning = sorted({question["table"] for question in questions})[::2]
    chosen = [question for question in questions if question["level"] == level]
    if level != "easy":
        chosen = sorted(random.Random(0).sample(chosen, min(sample, len(chosen))), key=lambda question: question["id"])
    for question in chosen:
        question["half"] = "tuning" if question["table"] in tuning else "held-out"
    return [question for question in chosen if half in (None, question["half"])]


def report(label, rows):
    right, seconds = sum(row["right"] for row in rows), sum(row["seconds"] for row in rows)
    requests = [count for row in rows for count in row["counts"]]
    later = [count for row in rows for count in row["counts"][1:]]
    shares = [
        sum(cached for _, cached in part) / max(1, sum(read for read, _ in part)) for part in (later, requests[1:])
    ]
    print(
        f"{label}: {right} of {len(rows)} right ({right / len(rows):.0%}), strict "
        f"{sum(row['strict'] for row in rows)}; "
        f"{seconds / len(rows):.1f} s a question, {seconds / right if right else float('inf'):.1f} s a right answer; "
        f"{sum(read for read, _ in requests) / len(rows):.0f} prompt tokens a question"
        + (f"; cached: {shares[0]:.0%} after a question's first request, {shares[1]:.0%} overall" if shares[0] else ""),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with questions.jsonl and tables/")
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", help="an Ollama, which the bare loop and smolagents need")
    parser.add_argument("--level", default="easy", choices=["easy", "medium", "hard"])
    parser.add_argument("--sample", type=int, default=20, help="how many medium or hard questions to draw")
    parser.add_argument("--half", choices=["tuning", "held-out"])
    parser.add_argument("--arms", nargs="+", default=["agentnb", "bare"], choices=["agentnb", "bare", "smolagents"])
    parser.add_argument("--peers", help="the Python of the peers' environment")
    parser.add_argument("--log", type=argparse.FileType("w"), help="write each transcript here")
    options = parser.parse_args()
    folder = options.data.resolve()
    questions = choose(folder, options.level, options.half, options.sample)
    twelve = {question["id"] for question in questions[::2][:12]}
    os.environ["MPLBACKEND"] = "agg"
    for arm in options.arms:
        rows = []
        for question in [one for one in questions if arm != "smolagents" or one["id"] in twelve]:
            start = time.perf_counter()
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), quietly():
                answer, counts, log = globals()[f"ask_{arm}"](
                    prompt_of(question), folder / "tables" / question["table"], options
                )
            right, strict = score(question, answer)
            rows.append(
                question | {"right": right, "strict": strict, "counts": counts, "seconds": time.perf_counter() - start}
            )
            if options.log:
                print(json.dumps(rows[-1] | {"arm": arm, "log": log}), file=options.log, flush=True)
        report(f"{arm}, {options.level}", rows)
        for half in () if options.half else ("tuning", "held-out"):
            report(f"  {half} tables", [row for row in rows if row["half"] == half])
        if "smolagents" in options.arms and arm != "smolagents":
            report("  the twelve that smolagents gets", [row for row in rows if row["id"] in twelve])


@contextlib.contextmanager
def quietly():
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        Path(home, "models").symlink_to(Settings().home() / "models")
        os.environ["AGENTNB_HOME"] = home
        main()
