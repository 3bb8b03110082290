"""`%%agent` on a real kernel."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.helpers import KEY, all_bytes, assert_valid_history, free_port
from tests.support.server import Raw, Says, call, python

SALES = "import pandas as pd\nsales = pd.DataFrame({'region': ['Narnia', 'Mordor'], 'revenue': [48151, 62342]})"


def test_loading_is_silent_and_light(kernels):
    kernel = kernels()
    assert kernel.must("%reload_ext agentnb").outputs == []
    assert (
        kernel.value("[m for m in ('pandas', 'httpx', 'pydantic', 'ipywidgets') if m in __import__('sys').modules]")
        == []
    )


def test_a_question_about_a_live_dataframe(kernel, model):
    kernel.must(SALES)
    code = "total = sales.revenue.sum()\nprint(total)\nsales.plot.bar()\nsales"
    model.will(Says(calls=[("python", {"code": code})], reasoning="Sum it."), "It is **110,493**.", "As I said.")
    cell = kernel.must("%%agent --out run\nTotal revenue?", answers=["y"])
    [question] = cell.questions
    assert "total = sales.revenue.sum()" in question and "on this machine" in question
    assert "Run it?" not in cell.text and "wants to run" not in cell.text
    assert "110493" in cell.text and cell.of_kind("image/png") and "<td>Narnia</td>" in cell.html
    assert "<strong>110,493</strong>" in cell.html and "<details><summary" in cell.html and "Sum it." in cell.html
    assert cell.text.splitlines()[-1] == "mock \u00b7 2 turns \u00b7 50 tokens"
    assert kernel.value("[int(total), run.code, run.trace.kind.tolist(), run.stopped]") == [
        110493,
        code,
        ["model", "tool", "model"],
        None,
    ]
    assert all(part in model.last_said() for part in ("110493", "Mordor", "plot"))
    kernel.must("%%agent\nSay again?")
    assert model.requests[2]["messages"][:4] == model.requests[1]["messages"]
    assert model.last_said() == "Variables:\ntotal: int\n\nSay again?"


def test_no_values_and_no_cell_source_are_sent_unasked(kernel, model):
    kernel.must(f"{SALES}\ntoken = 'hunter2'; n = 90210; d = {{'Gondor': 1}}\ndef f(a='Rohan'): return 'Shire'")
    model.will("Hello.")
    cell = kernel.must("%%agent\nHi")
    assert "sales: DataFrame, 2 rows; columns: 'region' (text), 'revenue' (int)" in model.last_said()
    assert not [
        word
        for word in ("Narnia", "48151", "hunter2", "90210", "Gondor", "Rohan", "Shire", "pd.Data")
        if word in model.text_sent()
    ]
    assert cell.text.endswith("no code ran")
    assert json.loads(kernel.must("%agent prompt").text) == model.requests[-1]


def test_a_prompt_arrives_unchanged(kernel, model):
    prompt = '{x} $x ${x} {df.describe()} {"a": [1]} \\n %time !ls me@x.org @x[0] `@x`\n>>> x\n... 1\n\n    why?'
    kernel.must("x = 42")
    model.will("Hello.")
    kernel.must(f"%%agent\n{prompt}")
    assert model.last_said() == f"Variables:\nx: int\n\n{prompt}"


def test_with_no_stdin_the_call_is_denied_and_the_variable_untouched(kernel, model):
    kernel.must("x = 1")
    model.will(python("x = 2"))
    cell = kernel.run("%%agent --out run\nChange x")
    assert not cell.ok and "--yes" in cell.text and "x = 2" in cell.text
    assert kernel.value("[x, run.trace.status.tolist()]") == [1, ["ok", "denied"]]


@pytest.mark.parametrize("change", ["sales.dropna(inplace=True)", "rows = sales\nsame = rows\nsame['n'] = 0"])
def test_a_no_reaches_the_model_with_its_reason_and_the_question_names_what_would_change(kernel, model, change):
    kernel.must(SALES)
    model.will(python(f"{change}\nfresh = 1"), "As you wish.")
    cell = kernel.must("%%agent\nClean it", answers=["no keep the rows"])
    assert "overwrite sales." in cell.questions[0] and "keep the rows" in model.last_said()
    assert kernel.value("'fresh' in dir()") is False


@pytest.mark.parametrize("during", ["stream", "tool"])
def test_after_ctrl_c_the_next_cell_works(kernel, model, during):
    slow = (
        Says("Half an ans", hang=True)
        if during == "stream"
        else python("print('begun', flush=True); __import__('time').sleep(60)")
    )
    model.will(python("done = 1"), slow, "Back.")
    cell = kernel.run(
        "%%agent --yes --out run\nGo", interrupt_when=lambda cell: "Hal" in cell.text or "\nbegun" in cell.text
    )
    assert cell.reply["ename"] == "KeyboardInterrupt" and len(cell.text) < 1500
    assert during == "tool" or model.hung_up.wait(5)
    assert kernel.value("[done, run.stopped, run.trace.status.tolist()[-1]]") == [1, "interrupted", "interrupted"]
    assert "Back." in kernel.must("%%agent\nStill there?").text
    assert_valid_history(model.requests[-1]["messages"])


@pytest.mark.parametrize("code", ["big", "print(big.to_csv())"])
def test_a_million_rows_reach_the_model_as_a_short_summary(kernel, model, code):
    kernel.must("import pandas as pd; big = pd.DataFrame({'n': range(1_000_000)})")
    model.will(python(code), "Big.")
    cell = kernel.must("%%agent --yes\nShow it")
    assert len(model.last_said()) < 9000 and "999999" in model.last_said() and "left out" in model.last_said()
    assert len(json.dumps(cell.outputs)) < 400_000


def test_the_key_is_in_no_output_no_request_and_no_stored_file(model, kernels, home):
    kernel = kernels(AGENTNB_API_KEY=KEY)
    code = (
        "import os\nkey = os.environ['AGENTNB_API_KEY']\nprint(key[:9], "
        "end='');print(key[9:])\ndisplay(key)\nraise ValueError(key)"
    )
    model.will(python(code), Says([f"It is {KEY[:9]}", KEY[9:]], pause=0.15), Raw({"error": f"bad {KEY}"}, 400))
    cells = [
        kernel.run(source)
        for source in (
            "%project new p",
            "%%agent --yes --session s\nGo",
            "%%agent\nShow @key",
            "%agent trace",
            "%agent prompt",
            "%agent",
            "%agent set",
        )
    ]
    seen = json.dumps([message["content"] for cell in cells for message in cell.messages])
    assert "[hidden]" in seen and KEY not in seen + model.text_sent() and KEY.encode() not in all_bytes(home)


def test_model_text_stays_text(kernel, model):
    attack = (
        "<script>alert(1)</script> <img src=x onerror=alert(1)> ![a](http://example.org/a.png) [b](javascript:alert(1))"
    )
    model.will(
        Says(attack, [("python", {"code": f"# {attack}\n1"}), (attack, {attack: attack})], reasoning=attack),
        f"{attack} $5 and $10, $x^2$, $\\href{{a}}{{b}}$",
    )
    html = kernel.must("%%agent --yes\nGo").html + kernel.must("%agent trace").html + kernel.must("%agent history").html
    assert "&lt;script&gt;" in html and not [tag for tag in ("<script", "<img", 'href="javascript') if tag in html]
    assert "<span>$</span>5 and <span>$</span>10" in html and html.count("mathjax_process") == 1


def test_a_long_answer_streams_in_few_bytes(kernel, model):
    model.will(Says(["word, "] * 2000, pause=0.001))
    cell = kernel.must("%%agent\nTalk")
    updates = [message for message in cell.messages if message["msg_type"] == "update_display_data"]
    assert (
        len(updates) > 5
        and len(json.dumps(cell.messages, default=str)) < 1_000_000
        and cell.html.count("word,") == 2000
    )


def test_a_number_that_no_tool_printed_is_pointed_out(kernel, model):
    model.will(python("print(0.12345, 1500300)"), "1. About 12.3%, or 1.5 million, of 77 in 2026.")
    assert kernel.must("%%agent --yes\nShare in 2026?").text.endswith("not printed by any tool: 77")


def test_a_model_without_tools_writes_fenced_code(kernel, model):
    model.be_ollama(["completion"])
    kernel.must(SALES)
    model.will(
        "Let me see.\n```python\nsales = pd.read_csv('sales.csv')\nprint(np.max(sales.revenue))\n", "It is 62342."
    )
    cell = kernel.must("%%agent --yes --out run\nLargest?")
    assert "tools" not in model.requests[0] and "62342" in model.last_said() and "It is 62342." in cell.text
    assert kernel.value("run.code") == "import numpy as np\nprint(np.max(sales.revenue))"
    assert model.requests[1]["messages"][:-2] == model.requests[0]["messages"]


def test_a_tripped_guard_shows_the_trace_and_stops_run_all(kernel, model):
    model.will(python("1"), python("2"))
    first, second = kernel.send("%%agent --yes --max-turns 2 --out run\nGo"), kernel.send("print('next')")
    cell = kernel.collect(first)
    assert "<th>status</th>" in cell.html and cell.text.splitlines()[-1].startswith("GuardTripped: MaxTurns")
    assert kernel.collect(second).outputs == []


def test_mistakes_give_a_few_lines_with_the_fix_and_lose_nothing(kernel, model):
    model.will("Hello.", Raw({"error": "no"}, 401), Raw({"error": "model not found"}, 404), "Still here.")
    kernel.must("%%agent\nHi", cell_id="a")
    cases = {
        "%%agent\nKey": "AGENTNB_API_KEY",
        "%%agent --model nope\nModel": "'nope'",
        "%%agent --modle x\nHi": "did you mean --model",
        "%%agent --max-turns 0\nHi": "above 0",
        "%%agent what is this\nHi": "lines below",
        "%%agent --out 1x\nHi": "variable's name",
        "%%agent --tools nope\nHi": "built-in tool",
        "%%agent --using nope\nHi": "Pup or Chain",
        "%%agent --schema Nope\nHi": "not a type",
        "%%agent\n \n": "empty",
        "%agent trase": "did you mean trace",
        "%agent set max_turns=lots": "whole number",
        "%agent set api_key=x": "saved with the notebook",
        "%agent forget 9": "There are 1",
        "%project use nope": "no project 'nope'",
        "%memory forget nope": "no memory 'nope'",
        "%memory import nope.jsonl": "Nothing was imported",
        f"%agent set base_url=http://127.0.0.1:{free_port()}": None,
        "%%agent\nServer": "Start the server",
        "%agent set base_url=": None,
    }
    for source, fix in cases.items():
        cell = kernel.run(source, cell_id="a" if source.startswith("%%") else None)
        assert cell.ok if fix is None else (not cell.ok and fix in cell.text and len(cell.text.splitlines()) <= 3), (
            cell.text
        )
    kernel.must("%%agent\nAnd?")
    assert [message["content"] for message in model.requests[-1]["messages"][1:]] == ["Hi", "Hello.", "And?"]


def test_a_missing_extra_says_how_to_get_it(kernels):
    cell = kernels("import sys; sys.modules['xllamacpp'] = None").run("%%agent\nHi")
    assert 'pip install ".[local]"' in cell.text and "%agent model" in cell.text and len(cell.text.splitlines()) <= 3


def test_attachments_are_capped_and_listed(kernel, model, folder):
    (folder / "notes.txt").write_text("first line " + "x" * 100_000)
    (folder / ".env").write_text("HIDDEN=treasure")
    kernel.must(f"""{SALES}
import numpy as np, polars as pl, matplotlib.pyplot as plt
column, grid, other = sales.revenue, np.arange(10**6).reshape(1000, -1), pl.DataFrame({{'town': ['Bree']}})
lazy = other.lazy().map_batches(lambda frame: 1 / 0)
figure = plt.figure(); plt.close()
def double(n): return 2 * n""")
    model.will("Seen.", "Seen.")
    cell = kernel.must(
        "%%agent --cells 1\nSee @sales, @column @grid (@other) @lazy @double @figure @notes.txt. Not @.env or @nobody."
    )
    text, picture = model.last_said()
    assert all(
        part in text["text"]
        for part in ("Narnia,48151", "[1000, 1001", "Bree", "return 2 * n", "first line", "np.arange", "was not run")
    )
    assert (
        len(text["text"]) < 7000
        and "treasure" not in text["text"]
        and picture["image_url"]["url"].startswith("data:image/png")
    )
    assert "attached sales, column, grid, other, lazy, double, figure, notes.txt, the last" in cell.text


def test_describing_variables_touches_nothing_and_is_capped(kernel, model):
    kernel.must(f"""{SALES}
touched = []
class Lazy:
    def __getattribute__(self, name): touched.append(name); raise AttributeError
    def __repr__(self): touched.append('repr')
    def __len__(self): touched.append('len')
lazy = Lazy()
wide = pd.DataFrame(columns=[f'c{{n}}' for n in range(5000)])
globals().update({{f'v{{n}}': n for n in range(1000)}})""")
    model.will("Hello.")
    kernel.must("%%agent\nAbout lazy, v3 and c4999")
    assert kernel.value("touched") == [] and len(model.last_said()) < 4000
    assert all(
        part in model.last_said()
        for part in ("lazy: Lazy", "v3: int", "sales: ", "'c4999'", "4,920 more", "more variables")
    )


def test_a_typed_answer(kernel, model):
    kernel.must("from pydantic import BaseModel\nclass Pet(BaseModel):\n    name: str")
    model.will('{"value": [{"name": "Rex"}]}', '{"value": "no"}')
    assert "<td>Rex</td>" in kernel.must("%%agent --schema list[Pet] --out pets\nPets?").html
    kernel.must("%%agent --schema Literal['yes', 'no'] --tools none --out verdict\nAny cats?")
    assert kernel.value("[pets.value == [Pet(name='Rex')], verdict.value]") == [True, "no"]


def test_using_each_face(kernel, model):
    kernel.must("""from agentnb import *
a, s = Agent(system_message='agent'), AgentSession('session')
p, c = Pup('pup', json_response=int), Chain([Step('only', 'chain')])""")
    model.script = lambda body: "7" if "pup" in body["messages"][0]["content"] else body["messages"][0]["content"]
    assert [kernel.must(f"%%agent --using {name}\nHi").text.splitlines()[-2] for name in "aspc"] == [
        "agent",
        "session",
        "7",
        "chain",
    ]
    kernel.must("%%agent --chain --out run\nWhy?")
    assert kernel.value("run.trace.name.tolist()") == ["analyze", "plan", "answer", "refine"]


def test_tools_can_be_added_removed_and_chosen_for_a_cell(kernel, model):
    def offered(source):
        kernel.must(source)
        return [tool["function"]["name"] for tool in model.requests[-1].get("tools", ())]

    model.script = lambda body: (
        call("rate", currency="EUR") if body["messages"][-1]["content"].endswith("Rate?") else "Fine."
    )
    kernel.must(
        "def rate(currency: str): return 1.1\n%agent tools add rate datetime\ndef rate(currency: str): return 1.2"
    )
    assert offered("%%agent\nRate?") == ["python", "rate", "datetime"] and model.last_said() == "1.2"
    assert offered("%%agent --tools notes,rate\nHi") == ["notes", "rate"]
    kernel.must("%agent tools add all\n%agent tools remove python bash\ntable = %agent tools")
    assert offered("%%agent\nHi") == kernel.value("table.name.tolist()") and kernel.value("len(table)") == 10


def test_moving_a_conversation_to_a_remote_endpoint_asks_first(kernel, model):
    model.will("Hello.")
    kernel.must("%%agent\nHi")
    kernel.must(
        "import agentnb; far = agentnb.ScriptedModel(lambda _: 'Far.'); far.host = 'api.example.org'\n%agent model far"
    )
    assert "leaves this machine, for api.example.org" in kernel.must("%agent").text
    assert not kernel.run("%%agent --yes\nAnd you?").ok and kernel.value("len(far.requests)") == 0
    assert "api.example.org" in kernel.must("%%agent\nAnd you?", answers=["y"]).questions[0]
    kernel.must("%%agent\nOnce more")


def test_help_and_completion(kernel):
    for magic, word in (("%%agent", "--propose"), ("%project", "--goal"), ("%memory", "export FILE")):
        assert word in kernel.must(f"{magic}?").reply["payload"][0]["data"]["text/plain"]
    kernel.must("%project new tides")
    for typed, expected in (
        ("%agent tr", "trace"),
        ("%%agent --pro", "--propose"),
        ("%project use t", "tides"),
        ("%memory se", "search"),
        ("%agent tools add web", "web_search"),
    ):
        reply = kernel.client.complete(typed, reply=True, timeout=60)["content"]
        assert f"{typed.rpartition(' ')[0]} {expected}" in [
            typed[: reply["cursor_start"]] + match for match in reply["matches"]
        ]


def test_asyncio_run_works_in_queued_cells_and_in_the_agents_code(kernel, model):
    code = "import asyncio; print(asyncio.run(asyncio.sleep(0.2, 'slept')))"
    model.will(python(code), "Done.")
    queued = [kernel.send(source) for source in (code, "%%agent --yes\nGo", "await asyncio.sleep(0); print('slept')")]
    assert ["slept" in kernel.collect(request).text.splitlines() for request in queued] == [True] * 3


def test_terminal_ipython_gives_plain_text(model):
    model.will(python("print(6 * 7)"), "It is **42**.\x1b[2J")
    code = "%load_ext agentnb\nget_ipython().run_cell_magic('agent', '--yes', 'Six sevens?')"
    done = subprocess.run(
        [sys.executable, "-m", "IPython", "--no-banner", "--colors=nocolor", "-c", code],
        capture_output=True,
        text=True,
        check=True,
        env=os.environ | {"TERM": "dumb"},
    )
    assert done.stdout.splitlines() == [
        "[python]",
        "    print(6 * 7)",
        "42",
        "It is **42**.\\x1b[2J",
        "mock \u00b7 2 turns \u00b7 50 tokens",
    ]
