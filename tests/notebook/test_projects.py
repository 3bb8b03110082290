"""`%project`, `%memory` and the listings of `%agent`."""

import subprocess
import sys

from tests.support.helpers import all_bytes
from tests.support.server import Raw, call


def test_a_fact_stored_by_one_kernel_reaches_the_next_and_no_other_project(model, kernels):
    model.script = lambda _: "Noted."
    new = (
        '%project new shop --title "The <b>shop" --goal "Cut the user\'s {costs} by $5" --env REGION=eu '
        "TOKEN=abc --files a.csv"
    )
    kernels().must(f"{new}\n%memory add The fiscal year ends in March, doesn't it?")
    kernel = kernels(new)
    cell = kernel.must("%%agent\nWhen does the fiscal year end?")
    system, user = model.requests[-1]["messages"]
    assert "Cut the user's {costs} by $5" in system["content"] and "REGION=eu, TOKEN=[hidden]" in system["content"]
    assert "March, doesn't it?" in user["content"] and "March" in cell.html
    shown = kernel.must("%project show").html
    assert "The &lt;b&gt;shop" in shown and "a.csv" in shown and "March" in shown
    kernel.must("%project new other")
    kernel.must("%%agent\nWhen does the fiscal year end?")
    assert "March" not in str(model.requests[-1])
    kernel.must("%project solo\nbefore = %project\n%project delete shop\nafter = %project")
    assert kernel.value("[before.memories.tolist(), before.active.tolist(), after.project_id.tolist()]") == [
        [0, 1],
        [False, False],
        ["other"],
    ]


def test_memories_can_be_searched_moved_and_forgotten(kernel):
    kernel.must("""import pandas as pd
facts = pd.DataFrame({'content': ['Tea costs two', 'Cake costs three']})
%memory import facts
%memory export "my memories.jsonl"
%project new p
%memory import "my memories.jsonl"
found = %memory search what about tea?""")
    assert kernel.value("found.content.tolist()") == ["Tea costs two"]
    kernel.must(f"%memory forget {kernel.value('found.id[0]')}\nleft = %memory")
    assert kernel.value("left.content.tolist()") == ["Cake costs three"]


def test_a_learning_is_shown_and_goes_with_its_turn(kernel, model):
    model.will("The fix is to parse the dates before sorting.", "The fix is to drop the duplicate invoice rows.")
    kernel.must("%project new p")
    assert "%memory forget" in kernel.must("%%agent\nHow to parse dates?", cell_id="a").text
    kernel.must("%%agent\nHow to parse dates, really?", cell_id="a")
    kernel.must("held = %memory\n%agent undo\nleft = %memory")
    assert kernel.value("[held.content.tolist(), len(left)]") == [["The fix is to drop the duplicate invoice rows."], 0]
    assert "sorting" not in model.last_said()


def test_notes_skills_usage_and_images(model, kernels, folder):
    (folder / ".agents/skills/charts").mkdir(parents=True)
    (folder / ".agents/skills/charts/SKILL.md").write_text("---\nname: charts\ndescription: Drawing\n---\nBody")
    model.pages = {
        "/search": {"results": [{"img_src": f"{model.root}/a.png"}]},
        "/a.png": Raw(b"pixels", kind="image/png"),
    }
    model.will(call("notes", action="add", content="Buy tea"), call("image_search", query="tea"), "Done.")
    kernel = kernels("%agent tools add notes image_search\n%agent skills add charts", SEARXNG_URL=model.root)
    assert kernel.must("%%agent\nGo").of_kind("image/png") == "cGl4ZWxz"
    kernel.must("notes = %agent notes\nskills = %agent skills\nusage = %agent usage\nservers = %agent mcp")
    assert kernel.value("[notes.content.tolist(), skills.values.tolist(), len(servers)]") == [
        ["Buy tea"],
        [["charts", True, "Drawing"]],
        0,
    ]
    assert kernel.value("usage[['session', 'requests', 'input_tokens', 'tool_calls']].values.tolist()") == [
        ["default", 3, 60, 2]
    ]


def test_purge_erases_a_project_or_a_folder_and_nothing_else(kernel, model, home, folder):
    def purge(*words):
        return subprocess.run(
            [sys.executable, "-m", "agentnb", "purge", *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        ).returncode

    def kept():
        return [word for word in ("walrus", "otter", "heron") if word.encode() in all_bytes(home)]

    model.script = lambda body: f"About {body['messages'][-1]['content'].split()[-1]}"
    kernel.must("%project new keep\n%memory add heron\n%project new gone\n%memory add walrus")
    kernel.must("%%agent --session s\nwalrus")
    kernel.must("%project solo")
    kernel.must("%%agent --session s\notter")
    kernel.must("%%agent --chain\notter")
    assert [purge("--project", "gone"), purge("--project", "nope", "--yes")] == [1, 1] and len(kept()) == 3
    assert purge("--project", "gone", "--yes") == 0 and kept() == ["otter", "heron"]
    assert purge("--folder", str(folder), "--yes") == 0 and kept() == ["heron"]
    assert "About again" in kernel.must("%%agent\nagain").text


def test_imports_exports_and_a_chains_exchanges(kernel, model):
    model.script = lambda _: "An answer."
    kernel.must("import pandas as pd\nrows = pd.DataFrame({'content': ['Server A'], 'memory': ['16GB']})")
    kernel.must("%project new a\n%memory import rows\n%memory export m.jsonl\n%memory export m.jsonl")
    kernel.must("%%agent --chain\nWhy?")
    kernel.must("held = %memory")
    assert kernel.value("held.content.tolist()") == ["Server A", "An answer."]
    kernel.must(f"%memory forget {kernel.value('held.id[1]')}\nheld = %memory")
    assert kernel.value("len(held)") == 1
    assert "left alone" in kernel.run("%project new b\n%memory export m.jsonl").text
