"""Real JupyterLab in a real browser."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.helpers import KEY, wait_until
from tests.support.lab import CHROMIUM, Lab, browser_page, jupyter_lab
from tests.support.server import Says, python

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]
SETUP = "%load_ext agentnb\n%agent tape t.jsonl\nimport pandas as pd\nsales = pd.DataFrame({'revenue': [1, 2]})"


@pytest.fixture
def lab(model, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTNB_API_KEY", KEY)
    with jupyter_lab(folder, tmp_path) as address, browser_page() as page:
        yield Lab(page, address, folder)


def test_cells_stream_ask_rerun_and_replay_here_and_elsewhere(lab, model, folder, tmp_path):
    lab.create(
        "a.ipynb",
        SETUP,
        "%%agent --out run\nTotal?",
        "%%agent\nDrop it",
        "%%agent\nA dead end",
        "run.trace",
        "print('last')",
    )
    hostile = f"<script>window.hacked = 1</script> ![x]({model.root}/pixel.png) It costs $5 and $10, or $x^2$."
    model.will(
        Says("Streaming now", hang=True), python("print(sales.revenue.sum())\nsales.plot();"), python("sales"), hostile
    )
    lab.run(0)
    lab.run(1)
    expect(lab.output(1)).to_contain_text("Str")
    lab.do("notebook:interrupt-kernel")
    expect(lab.output(1)).to_contain_text("the run was stopped")

    lab.run(1)
    for code in ("sales.plot()", "wants to run"):
        expect(lab.output(1)).to_contain_text(code)
        lab.answer("y")
        expect(lab.output(1).locator("img")).to_have_count(1)
    expect(lab.output(1)).to_contain_text("It costs $5 and $10")
    expect(lab.output(1).locator("mjx-container")).to_have_count(1)
    expect(lab.output(1)).not_to_contain_text("Run it?")
    assert lab.page.evaluate("window.hacked") is None and "/pixel.png" not in model.paths

    model.will(python("del sales"), "Kept.", "Nothing.", "Two.")
    lab.run(2)
    lab.answer("no thanks")
    expect(lab.output(2)).to_contain_text("Kept.")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("Nothing.")
    lab.select(3)
    lab.do("notebook:delete-cell")
    lab.run(2, "%%agent\nHow many rows?")
    expect(lab.output(2)).to_contain_text("Two.")
    assert "Drop it" not in str(model.requests[-1]) and "Streaming" not in str(model.requests[-1])
    lab.run(3)
    lab.run(4, "%agent history")
    expect(lab.output(4).locator("tbody tr")).to_have_count(2)
    lab.save()
    shutil.copytree(folder, elsewhere := tmp_path / "elsewhere")
    assert KEY not in (folder / "a.ipynb").read_text() and "widget" not in (folder / "a.ipynb").read_text()

    asked = len(model.requests)
    lab.restart()
    lab.do("notebook:run-all-cells")
    expect(lab.output(4)).to_contain_text("How many rows?")
    lab.save()
    lab.open("a.ipynb")
    expect(lab.output(1)).to_contain_text("replayed from")
    expect(lab.output(1).locator("img, table")).to_have_count(2)

    def succeeds(*command, **variables):
        environment = (
            os.environ | {"TZ": "Asia/Tokyo", "AGENTNB_HOME": str(tmp_path / "other"), "AGENTNB_MODEL": ""} | variables
        )
        return (
            subprocess.run(
                [sys.executable, "-m", *command, "a.ipynb"], cwd=elsewhere, env=environment, check=False
            ).returncode
            == 0
        )

    assert succeeds("agentnb", "test", "--yes") and succeeds("jupyter", "execute", AGENTNB_APPROVE="all")
    assert not succeeds("jupyter", "execute") and len(model.requests) == asked


def test_every_widget(lab, model):
    lab.create(
        "b.ipynb", SETUP + "\n%project new shop\n%project solo", "%agent panel", "print('total' in dir() and total)"
    )
    lab.run(0)
    lab.run(1)
    panel = lab.output(1)

    def press(name):
        panel.get_by_role("button", name=name, exact=True).last.click()

    def send(text):
        expect(panel.get_by_role("button", name="Send")).to_be_enabled()
        panel.get_by_placeholder("Ask about your data").fill(text)
        press("Send")

    model.will(python("import threading\ntotal = threading.current_thread().name\nsales.plot();"), "All done.")
    send("Total? <b>bold</b>")
    expect(panel).to_contain_text("wants to run")
    lab.run(2)
    expect(lab.output(2)).to_contain_text("False")
    press("Approve")
    expect(panel).to_contain_text("All done.")
    expect(panel.locator("img")).to_have_count(1)
    expect(panel).to_contain_text("<b>bold</b>")
    lab.run(2)
    expect(lab.output(2)).to_contain_text("MainThread")

    model.will(Says("Endless", hang=True), python("del sales"), "As you wish.")
    send("Talk")
    model.hanging.wait(30)
    press("Stop")
    expect(panel).to_contain_text("Stopped.")
    assert model.hung_up.wait(5)
    send("Drop it")
    panel.get_by_placeholder("A reason").fill("I need it")
    press("Deny")
    expect(panel).to_contain_text("As you wish.")
    assert "I need it" in model.last_said()

    panel.get_by_role("tab", name="Trace").click()
    panel.get_by_label("Step").select_option(label="2. python")
    expect(panel).to_contain_text("tool, denied")
    panel.get_by_role("tab", name="Guards").click()
    expect(panel).to_contain_text("2 of 20")

    panel.get_by_label("Project").select_option(label="shop")
    panel.get_by_role("tab", name="Memory").click()
    for count, text in enumerate(("Tea costs two", "Cake costs three"), 1):
        panel.get_by_placeholder("A new memory").fill(text)
        press("Add")
        expect(panel).to_contain_text(f"{count} of {count} memories in shop")
    panel.get_by_placeholder("Search memories").fill("tea")
    expect(panel).to_contain_text("1 of 2 memories")
    press("Delete")
    expect(panel).to_contain_text("0 of 1 memories")
    panel.get_by_placeholder("Search memories").fill("cake")
    panel.locator("textarea:visible").fill("Scones cost four")
    press("Save")
    expect(panel).to_contain_text("0 of 1 memories")

    panel.get_by_placeholder("the default").fill("other")
    panel.get_by_placeholder("the default").press("Enter")
    panel.get_by_role("tab", name="Chat").click()
    model.will("Four.")
    send("What do scones cost?")
    wait_until(lambda: model.requests[-1]["model"] == "other")
    assert "Scones cost four" in json.dumps(model.requests[-1])
