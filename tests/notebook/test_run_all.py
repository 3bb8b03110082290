"""Restart and Run All."""

import re

import pytest

from agentnb.cli.tapes import SANITIZE_RULES
from tests.support.server import call, python

DATA = "import pandas as pd, agentnb\nsales = pd.DataFrame({'revenue': [1, 2]})"


def analyst(body):
    """Runs the code after a colon, stores what follows "Note", and otherwise answers with what it was last told."""
    last = body["messages"][-1]
    prompt = last["content"].rpartition("\n\n")[2]
    if last["role"] == "user" and "tools" in body and ": " in prompt:
        return python(prompt.partition(": ")[2])
    if last["role"] == "user" and prompt.startswith(("Note ", "Find ")):
        return call("memory", action="store" if prompt[0] == "N" else "search", content=prompt[5:])
    return (
        f"The key insight is that revenue tables say {len(last['content'])} things."
        if "Advice" in prompt
        else f"Heard {len(last['content'])}."
    )


@pytest.fixture
def run_all(model, kernels):
    model.script = analyst

    def run(cells, answers=None, **environment):
        kernel, model.requests = kernels(**environment), []
        texts = [kernel.must(source, answers=answers, cell_id=name).text for name, source in cells.items()]
        for pattern, replacement in re.findall(
            r"^regex: (.*)\nreplace: (.*)$", SANITIZE_RULES.read_text(), re.MULTILINE
        ):
            texts = [re.sub(pattern, replacement, text) for text in texts]
        return texts

    return run


def test_solo_cells_pups_and_chains_replay_with_no_call_and_no_question(run_all, model):
    cells = {
        "data": DATA,
        "sum": "%%agent\nSum: total = sales.revenue.sum(); print(total)",
        "trace": "%agent trace",
        "chat": "%%agent\nWhy is revenue so?",
        "retry": "%agent retry",
        "chain": "%%agent --chain\nWhy is revenue so low?",
        "chain again": "%%agent --chain\nIs revenue low?",
        "map": "agentnb.Pup('Go.').map(sales)",
    }
    first = run_all(cells, ["y"])
    assert len(model.requests) == 14
    assert run_all(cells) == first and model.requests == []


def test_a_project_replays_though_its_agent_has_stored_more_since(run_all, model, tmp_path):
    cells = {
        "tape": "%agent tape t.jsonl\n%project new shop --goal Sell\n%memory add Revenue is in euros",
        "ask": "%%agent\nWhat is revenue?",
        "find": "%%agent\nFind revenue",
        "note": "%%agent\nNote revenue is net of tax",
        "learn": "%%agent\nAdvice on revenue?",
        "again": "%%agent\nWhat is revenue now?",
    }
    first = run_all(cells)
    assert "net of tax" in first[-1] and "net of tax" not in first[1] and "Remembered" in first[4]
    assert run_all(cells) == first and model.requests == []
    assert run_all(cells, AGENTNB_HOME=str(tmp_path / "other"), AGENTNB_TAPE_MODE="replay") == first


def test_a_memory_that_the_user_adds_or_forgets_causes_a_miss(run_all, model, kernels):
    cells = {"project": "%project new shop", "ask": "%%agent\nWhat is revenue?"}
    kernel = kernels("%project new shop\nadded = %memory add Revenue is in euros")
    run_all(cells)
    for change, calls in (
        ("%memory add Lunch is at noon", 0),
        ("%memory add Revenue is net", 1),
        (f"%memory forget {kernel.value('added.id[0]')}", 1),
    ):
        kernel.must(change)
        run_all(cells)
        assert len(model.requests) == calls


def test_a_messy_session_replays_top_to_bottom(run_all, model, kernels):
    cells = {
        "data": DATA,
        "a": "%%agent\nFind the total: total = sales.revenue.sum(); print(total)",
        "b": "%%agent\nDouble: print(total * 2)",
    }
    kernel = kernels()
    kernel.must(cells["data"])
    kernel.must("scratch = sales.head(); x = 1")
    kernel.must("%%agent\nA first try: total = 0", answers=["y"], cell_id="a")
    kernel.must(cells["a"], answers=["y"], cell_id="a")
    asked = len(model.requests)
    assert (
        "already ran" in kernel.must(cells["a"], answers=["y"], cell_id="a").questions[0]
        and len(model.requests) == asked
    )
    kernel.must("%%agent\nA dead end", cell_id="dead")
    kernel.must(cells["b"], answers=["y"], cell_id="b", deleted=["dead"])
    assert "6" in run_all(cells)[-1].splitlines() and model.requests == []


def test_changed_data_goes_to_the_model_from_that_point_on(run_all, model):
    cells = {
        "data": DATA,
        "a": "%%agent --yes\nCount: print(len(sales))",
        "b": "%%agent --yes\nSum: print(sales.revenue.sum())",
    }
    run_all(cells)
    run_all(cells | {"data": DATA.replace("2]", "5]")})
    assert [request["messages"][-1]["content"] for request in model.requests] == ["6"]
    run_all(cells | {"data": DATA + "; sales['tax'] = 1"})
    assert "'tax'" in model.last_said(0)


def test_an_answer_without_code_rests_on_every_variable(run_all, model):
    run_all({"ask": "%%agent\nWhat is loaded?"})
    run_all({"data": DATA, "ask": "%%agent\nWhat is loaded?"})
    assert len(model.requests) == 1


def test_fresh_replaces_the_recording_and_off_records_nothing(model, kernels):
    model.will("Old.", "New.", "Unrecorded.")
    kernel = kernels()
    sources = [
        "%%agent\nHi",
        "%%agent --fresh\nHi",
        "%agent tape off",
        "%%agent\nHi",
        "%agent tape private",
        "%%agent\nHi",
    ]
    texts = [kernel.must(source, cell_id="a" if "%%" in source else None).text.partition("\n")[0] for source in sources]
    assert texts == ["Old.", "New.", "", "Unrecorded.", "", "New."]


def test_a_shared_tape_gets_what_was_private_but_carries_no_approval(run_all, model, kernels, tmp_path):
    cells = {"ask": "%%agent\nRun: made = 1"}
    run_all(cells, ["y"])
    run_all({"tape": "%agent tape t.jsonl"} | cells)
    student = kernels(
        "%agent tape t.jsonl", AGENTNB_HOME=str(tmp_path / "student"), AGENTNB_MODEL="", AGENTNB_BASE_URL=""
    )
    assert "nobody to ask" in student.run(cells["ask"], cell_id="a").text and student.value("'made' in dir()") is False
    assert "replayed from" in student.must(cells["ask"], answers=["y"], cell_id="a").text and model.requests == []


def test_code_that_writes_asks_every_time(run_all, kernels):
    cell = "%%agent\nSave: open('out.txt', 'w').close()"
    run_all({"ask": cell}, ["y"])
    assert "may write" in kernels().must(cell, answers=["y"]).questions[0]


def test_run_all_does_not_insert_a_proposed_cell_again(model, kernels):
    model.script = analyst
    assert [kernels().must("%%agent --propose\nWrite: x = 1", cell_id="a").inserted for _ in range(2)] == [
        ["x = 1"],
        [],
    ]
