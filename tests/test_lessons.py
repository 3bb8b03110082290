"""The lessons are tests: each replays under nbval, with its outputs compared and no model in reach."""

import json
import re
import shutil
import subprocess
import sys

import nbformat
import pytest

from tests.support.helpers import ROOT

LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)


def agentnb(*words):
    return subprocess.run(
        [sys.executable, "-m", "agentnb", *map(str, words)], capture_output=True, text=True, check=False
    )


@pytest.fixture
def copy(folder):
    shutil.copytree(ROOT / "notebooks", folder, dirs_exist_ok=True)
    return folder / "08_testing.ipynb", folder / "tapes" / "08_testing.jsonl"


@each_lesson
def test_a_lesson_replays(lesson):
    done = agentnb("test", "--yes", lesson)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout


@each_lesson
def test_a_lesson_is_fully_executed_from_a_real_model_and_holds_nothing_of_its_machine(lesson):
    notebook, tape = nbformat.read(lesson, 4), (lesson.parent / "tapes" / f"{lesson.stem}.jsonl").read_text("utf-8")
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    text = re.sub(r'"image/png": "[^"]*"', "", lesson.read_text("utf-8")) + tape
    assert counts == list(range(1, len(counts) + 1))
    assert (
        "widgets" not in notebook.metadata
        and "jupyter.widget" not in text
        and not re.search("nbval-(ignore|skip)", text)
    )
    assert not re.findall(r"(?<![\w.])/(?:home|root|Users|tmp|var|opt|usr|work)/|site-packages|\b[A-Z]:\\\\[A-Z]", text)
    assert {json.loads(line)["model"] for line in tape.splitlines()} == {"local:HuggingFaceTB/SmolLM2-1.7B-Instruct"}


def test_a_changed_recorded_answer_fails(copy):
    notebook, tape = copy
    tape.write_text(tape.read_text().replace("42 points", "42 goals"))
    assert "goals" in tape.read_text() and "Cell outputs differ" in agentnb("test", "--yes", notebook).stdout


def test_a_changed_value_in_the_data_fails(copy):
    notebook, _ = copy
    notebook.write_text(notebook.read_text().replace("7, 30, 21", "7, 31, 21"))
    done = agentnb("test", "--yes", notebook)
    assert done.returncode == 1 and "model step 2: it differs from the recording in a tool's result" in done.stdout


def test_a_tapes_code_does_not_run_without_approval(copy):
    assert "nobody to ask" in agentnb("test", copy[0]).stdout


def test_a_tape_is_listed_and_pruned_to_what_notebooks_use(copy, folder):
    notebook, tape = copy
    used = tape.read_text()
    tape.write_text(both := (folder / "tapes" / "01_quickstart.jsonl").read_text() + used)
    assert agentnb("tape", tape).stdout.count("SmolLM2") == len(both.splitlines())
    assert agentnb("tape", "prune", tape, notebook).returncode == 1 and tape.read_text() == both
    assert agentnb("tape", "prune", tape, notebook, "--yes").returncode == 0 and tape.read_text() == used
