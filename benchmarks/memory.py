"""Recall on LoCoMo, and its speed and memory at 100,000 memories, through `SmartAgent.recall`."""

import argparse
import asyncio
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from agentnb import MemoryEntry, SmartAgent


def rows(file):
    return [json.loads(line) for line in file.read_text("utf-8").splitlines()]


def agent_for(project, semantic):
    agent = SmartAgent(memory=semantic)
    agent.switch_to_project(agent.create_project(project).project_id)
    return agent


async def recall_at_10(folder, semantic):
    corpus, queries, scores = rows(folder / "corpus.jsonl"), rows(folder / "queries.jsonl"), defaultdict(list)
    for at, scope in enumerate(sorted({turn["scope"] for turn in corpus})):
        agent, turns = agent_for(scope, semantic), [turn for turn in corpus if turn["scope"] == scope]
        entries = [MemoryEntry(turn["text"], turn["title"]) for turn in turns]
        agent.place().shelf().add_all(entries)
        stored_as = {turn["id"]: entry.id for turn, entry in zip(turns, entries, strict=True)}
        for query in (query for query in queries if query["scope"] == scope):
            found = {entry.id for entry in await agent.recall(query["text"], 10)}
            share = statistics.fmean(stored_as[turn] in found for turn in query["relevant"])
            for group in ("all", "the first two conversations (tuning)" if at < 2 else "the other three"):
                scores[group].append(share)
    print(
        f"recall@10, embeddings {semantic}: "
        + ", ".join(f"{group} {statistics.fmean(shares):.3f}" for group, shares in scores.items())
    )


def fill(folder, size):
    """Real turns under real titles, numbered to differ, so that words are as unevenly common as in real text."""
    corpus, choose = rows(folder / "corpus.jsonl"), random.Random(0).choice
    shelf, start = agent_for("large", False).place().shelf(), time.perf_counter()
    for first in range(0, size, 5000):
        turns = [(number, choose(corpus)) for number in range(first, min(first + 5000, size))]
        shelf.add_all(MemoryEntry(f"{turn['text']} #{number}", turn["title"]) for number, turn in turns)
    print(f"stored {size:,} memories in {time.perf_counter() - start:.1f} s", flush=True)


async def time_recall(folder, semantic):
    agent, times = agent_for("large", semantic), []
    for query in rows(folder / "queries.jsonl")[::4]:
        start = time.perf_counter()
        assert await agent.recall(query["text"], 10)
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"embeddings {semantic}: "
        f"median {statistics.median(times) * 1000:.1f} ms, first {times[0]:.1f} s, peak {peak:.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with corpus.jsonl and queries.jsonl")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--time", choices=["words", "meaning"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        asyncio.run(time_recall(options.data, options.time == "meaning"))
        return
    with tempfile.TemporaryDirectory() as home:
        os.environ["AGENTNB_HOME"] = home
        if options.size:
            fill(options.data, options.size)
        # Each in a process of its own, for a true peak. The first search by meaning embeds every memory.
        for kind in ("words", "meaning", "meaning") if options.size else ():
            subprocess.run([sys.executable, __file__, options.data, "--time", kind], check=True)
        for semantic in (False, True):
            asyncio.run(recall_at_10(options.data, semantic))


if __name__ == "__main__":
    main()
