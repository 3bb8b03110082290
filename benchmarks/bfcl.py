"""The Berkeley Function Calling Leaderboard through `AgentSession`. Only the first reply counts."""

import argparse
import contextlib
import json
import time
from collections import Counter
from pathlib import Path

from bfcl_score import is_right

from agentnb import AgentnbError, AgentSession, ToolDef


def first_calls(case, options):
    tools = [
        ToolDef(one["name"].replace(".", "_"), one["description"], one["parameters"], lambda **_: "")
        for one in case["functions"]
    ]
    agent = AgentSession(
        model=options.model, base_url=options.base_url, tools=tools, max_turns=1, max_tokens_per_response=400
    )
    with contextlib.suppress(AgentnbError):
        agent.chat(case["question"])
    reply = agent.last_run.replies[0]
    return [(call.name, call.arguments) for call in reply.calls], reply.text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with cases.jsonl")
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--half", choices=["tuning", "held-out"], help="tuning is every second case, from the first")
    parser.add_argument("--log", type=argparse.FileType("w"), help="write each reply here")
    options = parser.parse_args()
    right, total, start = Counter(), Counter(), time.perf_counter()
    for at, line in enumerate((options.data / "cases.jsonl").read_text("utf-8").splitlines()):
        case, half = json.loads(line), "held-out" if at % 2 else "tuning"
        if options.half in (None, half):
            calls, text = first_calls(case, options)
            for group in ("all", case["category"], half, f"{half} {case['category']}"):
                total[group] += 1
                right[group] += is_right(case, calls)
            if options.log:
                print(
                    json.dumps({"id": case["id"], "right": is_right(case, calls), "calls": calls, "text": text}),
                    file=options.log,
                    flush=True,
                )
    for group in sorted(total):
        print(f"{group}: {right[group]} of {total[group]} ({right[group] / total[group]:.0%})")
    print(f"{(time.perf_counter() - start) / total['all']:.1f} s a case")


if __name__ == "__main__":
    main()
