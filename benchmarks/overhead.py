"""The engine's own cost beside the peers', against a server that answers at once."""

import argparse
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from instant_server import instant_server
from pydantic import BaseModel

from agentnb import Pup

PEERS = {
    "loop": ["chatlas", "langchain", "local-agent-core", "openai-agents", "pydantic-ai", "smolagents"],
    "rows": ["langchain", "openai-agents", "pydantic-ai"],
}
NUMBERS = itertools.count()


class Review(BaseModel):
    label: str
    stars: int


def client_cost(python, job, library, url):
    command = [python, Path(__file__).with_name("peers") / "clients.py", job, library, url]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def time_map(url, rows, concurrency):
    """No text is ever used twice, so no row comes from the tape."""
    texts = [f"Review {next(NUMBERS)}" for _ in range(rows)]
    pup, start = Pup("Rate.", json_response=Review, model="m", base_url=url), time.perf_counter()
    assert pup.map(texts, concurrency).stars.sum() == 4 * rows
    return time.perf_counter() - start


def report_rate(when):
    with instant_server(0.05) as url:
        time_map(url, 32, 32)
        rates = sorted(3200 / 32 * 0.05 / time_map(url, 3200, 32) for _ in range(5))
    print(f"  share of the ideal rate at 50 ms and 32 in flight, {when}: {', '.join(f'{rate:.1%}' for rate in rates)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python of the peers' environment")
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    with instant_server() as url:
        for job, unit in (("loop", "step of a 10-call tool loop"), ("rows", "typed row, 16 in flight")):
            costs = {name: client_cost(options.peers, job, name, url) for name in PEERS[job] if options.peers}
            own = client_cost(sys.executable, job, "agentnb", url)
            print(
                f"CPU ms per {unit}: agentnb {own:.2f}"
                + "".join(f", {name} {cost:.2f}" for name, cost in costs.items())
            )
            if costs:
                print(f"  {own / min(costs.values()):.2f} of the best peer's")
        report_rate("on a new tape")
        time_map(url, 10, 8)
        for rows in (options.rows // 10, options.rows):
            seconds, peak = time_map(url, rows, 8), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"  {seconds:.1f} s, {seconds / rows * 1000:.2f} ms a row, peak memory {peak:.0f} MB")
    report_rate("with all those rows on the tape")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["AGENTNB_HOME"] = home
        main()
