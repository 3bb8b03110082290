"""Rerunning, editing, undoing and proposing."""

import pytest

from agentnb.notebook import python_code
from tests.support.server import Raw, python


def prompts(model):
    return [
        message["content"].rpartition("\n")[2]
        for message in model.requests[-1]["messages"]
        if message["role"] == "user"
    ]


def test_a_rerun_replaces_its_turn_and_a_deleted_cells_turn_goes(kernel, model):
    model.script = lambda _: "Fine."
    for name in "abcd":
        kernel.must(f"%%agent\n{name}", cell_id=name)
    kernel.must("%%agent\nb, edited", cell_id="b")
    assert prompts(model) == ["a", "b, edited"]
    kernel.must("1 + 1", cell_id="d", deleted=["a"])
    kernel.must("%%agent\ne")
    kernel.must("%%agent\ne")
    assert prompts(model) == ["b, edited", "c", "e", "e"]
    kernel.must("%agent forget 2\ntable = %agent history")
    assert kernel.value("table.prompt.tolist()") == ["b, edited", "e", "e"]
    kernel.must("%agent reset")
    kernel.must("%%agent\nf")
    assert prompts(model) == ["f"]


def test_only_a_named_session_outlasts_the_kernel(model, kernels):
    model.script = lambda _: "Fine."
    first, second = kernels(), kernels()
    first.must("%%agent --session work\nkept")
    first.must("%%agent\nlost")
    second.must("%%agent\nnew")
    assert prompts(model) == ["new"]
    second.must("%%agent --session work\nagain")
    assert prompts(model) == ["kept", "again"]


def test_undo_restores_what_the_code_changed_and_names_what_it_leaves(kernel, model):
    kernel.must("""import pandas as pd, numpy as np, sqlite3
table = alias = pd.DataFrame({'a': [1.0, None]}); series = pd.Series([1]); grid = np.zeros(2); items = [1]
count = gone = mine = 1; edited = pd.DataFrame({'a': [1]}); link = sqlite3.connect(':memory:')""")
    code = """table.loc[0, 'a'] = 9; table['b'] = 2; table.dropna(inplace=True)
series[0] = 5; grid += 1; items.append(2)
count = 2; del gone; made = 3; mine = 2; edited['a'] = 2; link.execute('create table t (a)')"""
    model.will(python(code), "Done.", "Fine.")
    kernel.must("%%agent --yes\nChange everything")
    kernel.must("mine = 7; edited.loc[0, 'a'] = 7")
    assert kernel.must("%agent undo").text.splitlines()[1:] == [
        "Restored: count, gone, grid, items, series, table.",
        "Removed: made.",
        "Left, because you changed them since: edited, mine.",
        "Left, because they could not be copied: link.",
        "What the code wrote to files, databases or the network is not undone.",
    ]
    assert kernel.value(
        "[alias.equals(pd.DataFrame({'a': [1.0, None]})), alias is table, series.tolist(), grid.tolist()]"
    ) == [True, True, [1], [0, 0]]
    assert kernel.value("[items, count, gone, mine, edited.a.tolist(), 'made' in dir()]") == [[1], 1, 1, 7, [7], False]
    kernel.must("%%agent\nNext")
    assert prompts(model) == ["Next"]


def test_undo_goes_back_several_runs(kernel, model):
    kernel.must("items = [0]")
    model.will(python("items.append(1)"), "Done.", python("items = items + [2]"), "Done.")
    kernel.must("%%agent --yes\nOne")
    kernel.must("%%agent --yes\nTwo")
    assert [kernel.must("%agent undo") and kernel.value("items") for _ in range(2)] == [[0, 1], [0]]
    assert "no run" in kernel.run("%agent undo").text


def test_retry_asks_anew_from_the_same_starting_point(kernel, model):
    kernel.must("n = 1")
    model.will(python("n += 1"), "First.", python("n += 10"), "Second.")
    kernel.must("%%agent --yes\nAdd")
    assert "Second." in kernel.must("%agent retry").text
    assert kernel.value("n") == 11 and prompts(model) == ["Add"]


def test_retry_after_an_error_asks_that_prompt_and_leaves_the_run_before_it(kernel, model):
    model.will(python("kept = 1"), "Done.", Raw({"error": "bad"}, 400), "Second.")
    kernel.must("%%agent --yes\nOne")
    assert not kernel.run("%%agent\nTwo").ok
    assert "Second." in kernel.must("%agent retry").text
    assert kernel.value("kept") == 1 and prompts(model) == ["One", "Two"]


def test_a_cell_keeps_only_the_turns_that_it_still_makes(model, kernels):
    model.script, kernel = lambda _: "Fine.", kernels()
    loop = "for n in range({}): get_ipython().run_cell_magic('agent', '', f'n{{n}}')"
    for cell_id, source in [("a", loop.format(3)), ("b", "%%agent\nb"), ("a", loop.format(1)), ("b", "agents = 3")]:
        kernel.must(source, cell_id=cell_id)
    kernel.must("%%agent\nlast")
    assert prompts(model) == ["n0", "last"]
    kernel.must("%%agent --session work\nstored", cell_id="s")
    kernels().must("%%agent --session work\nnext", cell_id="t", deleted=["s"])
    assert prompts(model) == ["next"]


def test_propose_runs_nothing_and_code_offers_what_worked(kernel, model):
    model.will(python("made = 1"), python("1 / 0"), python("good = 1"), "Done.")
    cell = kernel.must("%%agent --propose\nMake it")
    assert cell.inserted == ["made = 1"] and "made = 1" in cell.text and kernel.value("'made' in dir()") is False
    kernel.must("%%agent --yes\nTry")
    assert "ZeroDivisionError" in model.last_said(2) and kernel.must("%agent code").inserted == ["good = 1"]


def test_code_keeps_the_start_of_a_failed_step_that_later_code_rests_on(kernel, model):
    model.will(python("unused = 1\n1 / 0"), python("a = [\n1]\nb = 1 / 0\nc = 3"), python("print(a)"), "Done.")
    kernel.must("%%agent --yes\nTry")
    assert kernel.must("%agent code").inserted == ["a = [\n1]\n\nprint(a)"]


def test_fix_sends_the_failing_cell_and_proposes_another(kernel, model):
    kernel.run("prices = {'tea': 2}\nprices['tee']")
    kernel.must("1 + 1")
    model.will("Use this:\n```python\nprices['tea']\n```")
    assert kernel.must("%agent fix").inserted == ["prices['tea']"]
    assert "prices['tee']" in model.last_said() and "KeyError: 'tee'" in model.last_said()


@pytest.mark.parametrize(
    "code",
    [
        "df.to_csv('a')",
        "df.to_json('a')",
        "df.to_string('a')",
        "zipfile.ZipFile('a', 'w')",
        "open('a', 'w')",
        "open('a', mode)",
        "p.open('a')",
        "plt.savefig('a')",
        "import requests",
        "from os import remove",
        "!ls",
        "c.execute('x')",
        "pd.read_csv('https://x')",
        "eval(s)",
    ],
)
def test_code_that_visibly_writes(code):
    assert python_code.visibly_writes(code)


@pytest.mark.parametrize(
    "code",
    [
        "df.rename(columns=str.lower).to_dict()",
        "df.to_json()",
        "open('a').read()",
        "pd.read_csv('a.csv')",
        "df.replace(1, 2).copy()",
    ],
)
def test_code_that_does_not(code):
    assert not python_code.visibly_writes(code)


def test_no_value_goes_by_a_rows_name_or_by_a_mention_in_code(kernel, model):
    kernel.must("import pandas as pd\nrow = pd.DataFrame({'pay': [1]}, ['walrus']).iloc[0]\nsecret = 'walrus'")
    model.will("Fine.")
    kernel.must("%%agent\n    x = @secret\ndf.query('a > @secret and b')\n~~~\n@secret\n~~~\n`` @secret ``")
    assert "walrus" not in model.text_sent() and "\n    x = " in model.last_said()


def test_a_result_on_stderr_is_compared_by_the_tape(kernel, model):
    model.will(*[python("import sys\nprint(loss, file=sys.stderr)"), "Low."], "High.")
    for loss, answer in ((1, "Low."), (999, "High.")):
        kernel.must(f"loss = {loss}")
        assert answer in kernel.must("%%agent --yes\nHow is it?", cell_id="a").text
