"""What agentnb costs a real kernel, beside jupyter-ai-magics. Run it as `python -m benchmarks.startup`."""

import argparse
import json
import statistics
import sys
import tempfile
import time

import psutil
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from tests.support.kernel import Kernel
from tests.support.server import Raw, Says, Server, python

COLUMNS = "order_id date region product category quantity unit_price discount revenue customer"
TABLE = (
    "import pandas as pd\nsales = pd.DataFrame([[1, pd.Timestamp(0), 'a', 'b', 'c', 1, 1.0, 0.1, 1.0, 'd']], "
    f"columns={COLUMNS.split()})"
)
QUESTION = "%%agent\nWhich region's revenue fell most last quarter?"
ROUNDS = 7


def timed(kernel, source, **options):
    start = time.perf_counter()
    kernel.must(source, **options)
    return time.perf_counter() - start


def first_answer(server, interpreter, extension, cell):
    """Seconds to load, seconds to the first answer, and megabytes added, in a kernel that has pandas loaded."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {"OPENAI_API_BASE": server.url, "OPENAI_API_KEY": "none"}
        kernel = start(server, folder, interpreter, **variables)
        process = psutil.Process(kernel.value("__import__('os').getpid()"))
        before, loading = process.memory_info().rss, timed(kernel, f"%load_ext {extension}")
        answering = loading + timed(kernel, cell)
        added = (process.memory_info().rss - before) / 1e6
        kernel.close()
    return loading, answering, added


def start(server, folder, interpreter=sys.executable, **variables):
    kernel = Kernel(
        folder, interpreter, AGENTNB_HOME=folder, AGENTNB_MODEL="m", AGENTNB_BASE_URL=server.url, **variables
    )
    kernel.must(TABLE)
    return kernel


def compare(server, peer):
    whole = Raw({"choices": [{"message": {"role": "assistant", "content": "West."}, "finish_reason": "stop"}]})
    server.script = lambda body: "West." if body.get("stream") else whole
    arms = {"agentnb": (sys.executable, "agentnb", QUESTION)}
    if peer:
        arms["jupyter-ai-magics"] = (peer, "jupyter_ai_magics", "%%ai openai-chat:gpt-4o\nWhich region?")
    rounds = [[first_answer(server, *arm) for arm in arms.values()] for _ in range(ROUNDS)]
    medians = [[statistics.median(figures) for figures in zip(*arm, strict=True)] for arm in zip(*rounds, strict=True)]
    for name, (loading, answering, added) in zip(arms, medians, strict=True):
        print(
            f"{name}: %load_ext {loading * 1000:.0f} ms, first answer {answering * 1000:.0f} ms, {added:.0f} MB added"
        )
    if peer:
        print(f"  ratios: load {medians[0][0] / medians[1][0]:.3f}, first answer {medians[0][1] / medians[1][1]:.2f}")


def in_one_kernel(server, kernel):
    kernel.must("%load_ext agentnb")
    server.script = lambda body: "West." if body["messages"][-1]["role"] == "tool" else python("print(len(sales))")
    replays = [timed(kernel, "%%agent --yes\nHow many rows?", cell_id="a") for _ in range(31)]
    print(f"a replayed cell with one tool call: {statistics.median(replays[1:]) * 1000:.0f} ms")

    for pause in (0, 0.02):
        server.will(Says(["word, "] * 2000, pause=pause))
        messages = kernel.must(f"%%agent\nTalk at {pause}", cell_id="a").messages
        print(
            f"a 2,000-chunk answer, {pause * 1000:.0f} ms a chunk: "
            f"{len(messages)} messages, {len(json.dumps(messages, default=str)) / 1e6:.2f} MB"
        )

    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-1.7B-Instruct", "tokenizer.json")).compile()
    for tools in ("on", "off"):
        server.will("West.")
        kernel.must(f"%agent set capabilities=tools={tools} tape=off")
        kernel.must(QUESTION, cell_id="a")
        body = server.requests[-1]
        chat = "".join(f"<|im_start|>{one['role']}\n{one['content']}<|im_end|>\n" for one in body["messages"])
        count = len(tokenizer.encode(f"{chat}{json.dumps(body.get('tools', ''))}<|im_start|>assistant\n").ids)
        print(f"first request with a 10-column DataFrame, native tools {tools}: {count} tokens")

    kernel.must(
        "big = pd.DataFrame({name: range(10**7) for name in 'abcde'})\nglobals().update({f'v{n}': "
        "sales.copy() for n in range(1000)})"
    )
    describing = (
        "from agentnb.notebook.variables import Variables\ntimes = %timeit -q -o -n1 Variables(globals(), (), "
        "'Sum big').facts((), ())"
    )
    kernel.must(describing)
    print(
        f"describing 1,000 DataFrames and one of 10 million rows: {kernel.value('times.worst') * 1000:.1f} ms at worst"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jupyter-ai", help="the Python of its environment")
    server = Server()
    compare(server, parser.parse_args().jupyter_ai)
    with tempfile.TemporaryDirectory() as folder:
        kernel = start(server, folder)
        in_one_kernel(server, kernel)
        kernel.close()


if __name__ == "__main__":
    main()
