"""Chains and their templates."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

import pytest

from agentnb import Chain, PromptBuilder, Pup, ScriptedModel, SetupError, Step, ToolCall
from agentnb.engine.messages import digest

TEMPLATES = {
    "analyze": "A: {{ user_input }}\n{% if recall %}\nKnown:\n{{ recall }}\n{% endif %}\nEnd",
    "plan": "P: {{ analysis }}",
    "answer": "W: {{ plan }} {{ user_input }} {{ history | map(attribute='content') | list }}",
    "refine": "R: {{ draft }}",
}


@pytest.fixture
def templates(folder):
    (place := folder / "agents/helper/templates").mkdir(parents=True)
    for name, text in TEMPLATES.items():
        (place / f"{name}.j2").write_text(text)
    return place


def prompts(model):
    return [request.messages[0].text for request in model.requests]


def hashing():
    return ScriptedModel(lambda request: digest(request.messages[0].text))


def test_each_step_builds_on_the_last():
    model = ScriptedModel(["the analysis", "the plan", "the draft", "the answer"])
    run = Chain.logic(model=model).run("Why {{ tides }}?")
    assert run.text == "the answer" and run.trace.name.tolist() == ["analyze", "plan", "answer", "refine"]
    assert all(
        part in prompt
        for part, prompt in zip(
            ["Why {{ tides }}?", "the analysis", "the plan", "the draft"], prompts(model), strict=True
        )
    )


def test_an_empty_refinement_falls_back_to_the_draft():
    assert asyncio.run(Chain.logic(model=ScriptedModel(["a", "p", "the draft", " "])).arun("Why?")).text == "the draft"


def test_your_templates_get_memory_and_limited_history(templates):
    model = ScriptedModel(lambda request: f"r{len(model.requests)}")
    chain = Chain.logic(templates, model=model)
    for question in ("Where is Hull?", "b", "c", "d", "e", "f"):
        chain.run(question)
    assert prompts(model)[:4] == ["A: Where is Hull?\nEnd", "P: r1", "W: r2 Where is Hull? []", "R: r3"]
    assert prompts(model)[-2].endswith("['b', 'r8', 'c', 'r12', 'd', 'r16', 'e', 'r20']")
    Chain.logic(templates, model=model).run("Is Hull big?")
    assert prompts(model)[-4] == "A: Is Hull big?\nKnown:\n- Where is Hull?: r4\nEnd"


def test_the_last_step_can_enforce_a_schema_or_sections():
    assert Chain.logic(schema=list[int], model=ScriptedModel(["a", "p", "one, two", '{"value": [1, 2]}'])).run(
        "Count"
    ).value == [1, 2]
    model = ScriptedModel(["a", "p", "d", "## Summary\nShort", "## Summary\nShort\n### risks:\nNone"])
    run = Chain.logic(sections=["Summary", "Risks"], model=model).run("Report")
    assert run.value == {"Summary": "Short", "Risks": "None"} and "## Risks" in model.requests[-1].messages[-1].text


def test_verify_loops_back_within_a_bound():
    model = ScriptedModel(["a", "p", "first", "No date is given.", "second", "OK."])
    run = Chain.logic(refine=False, verify=True, model=model).run("When?")
    assert run.text == "second" and "No date is given." in prompts(model)[4] and not run.notices
    run = Chain.logic(refine=False, verify=True, model=ScriptedModel(lambda _: "Wrong.")).run("When?")
    assert run.trace.name.tolist().count("answer") == 3 and "still objects" in run.notices[0]


def test_each_step_can_have_its_own_model():
    small, large = ScriptedModel(["a", "p"], "small"), ScriptedModel(["the draft"], "large")
    run = Chain.logic(refine=False, model=small, models={"answer": large}).run("Why?")
    assert (run.text, run.model) == ("the draft", "small, large")


def test_a_step_can_use_tools_or_be_a_pup_or_a_function():
    def count(word: str):
        return len(word)

    async def shout(user_input, size):
        return f"{user_input.upper()} {size + 1}"

    model = ScriptedModel([ToolCall("count", {"word": "tide"}), "Four letters.", "4"])
    steps = [
        Step("look", "Count {{ user_input }}", tools=[count]),
        Step("size", pup=Pup("Read.", json_response=int)),
        Step("shout", function=shout),
        Step("last", function=lambda text: text.split()),
    ]
    run = Chain(steps, model).run("tide")
    assert run.value == ["TIDE", "5"] and run.trace.name.tolist() == ["look", "count", "look", "size", "shout", "last"]
    assert prompts(model)[-1] == "Four letters."


def test_editing_a_template_reruns_only_that_step_and_those_after_it(templates):
    def replayed():
        return Chain.logic(templates, model=hashing(), tape="t.jsonl").run("Where is Hull?").trace.replayed.tolist()

    assert [replayed(), replayed()] == [[False] * 4, [True] * 4]
    (templates / "answer.j2").write_text("Kindly: {{ plan }}")
    assert replayed() == [True, True, False, False]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("ok\n{{ drafft }}", "'drafft' is unknown"),
        ("ok\n{% if draft %}", "Unexpected end"),
        ("ok\n{{ draft | shout }}", "shout"),
    ],
)
def test_a_template_mistake_is_reported_with_its_line_before_any_call(templates, source, cause):
    chain = Chain.logic(templates, model=(model := hashing()))
    (templates / "refine.j2").write_text(source)
    with pytest.raises(SetupError, match=rf"refine\.j2, line 2: .*{cause}"):
        chain.run("Why?")
    assert model.requests == []


def test_templates_are_sandboxed():
    with pytest.raises(SetupError, match="unsafe"):
        Chain([Step("peek", "{{ user_input.__class__.__mro__ }}")], hashing()).run("Hi")


def test_prompt_builder_finds_an_agents_template(templates):
    context = SimpleNamespace(conversation_history=[SimpleNamespace(role="user", content=text) for text in "abc"])
    rendering = PromptBuilder().render_from_file(
        "templates/answer.j2", context, {"plan": 1, "user_input": 2}, k_limit=2, agent_name="helper"
    )
    assert asyncio.run(rendering) == "W: 1 2 ['b', 'c']"


def test_a_folder_runs_in_a_terminal_and_in_a_cell(templates, server, kernels):
    (templates.parent / "config.toml").write_text(
        f'\ufeff[Model]\nProvider = "Ollama"\nmodel = "tiny"\nbase_url = "{server.url}"\n[chain]\nrefine = false',
        "utf-8",
    )
    server.script = lambda body: f"<{body['messages'][0]['content'][:2]}{body['model']}>"
    done = subprocess.run(
        [sys.executable, "-m", "agentnb", "chat", "agents/helper"],
        input="one\n\ntwo\n",
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == "<W:tiny>\n" * 2 and "['one', '<W:tiny>']" in server.last_said()
    cell = kernels("import agentnb; helper = agentnb.Chain.from_folder('agents/helper')").must(
        "%%agent --using helper\nthree"
    )
    assert cell.html.count("<details") == 3 and "\n<W:tiny>\ntiny" in cell.text


def test_only_the_named_folder_overrides_a_template_and_a_near_miss_is_refused(folder):
    (folder / "templates").mkdir()
    (folder / "templates" / "plan.j2").write_text("Unrelated")
    model = ScriptedModel(lambda _: "Fine.")
    Chain.logic(model=model).run("Go")
    assert "Unrelated" not in str(model.requests)
    (folder / "templates" / "analyse.j2").write_text("Mine")
    with pytest.raises(SetupError, match=r"name it analyze\.j2"):
        Chain.logic(templates="templates")


def test_a_folder_that_says_ollama_never_goes_to_the_hosted_default(folder, servers, monkeypatch):
    ollama, hosted = servers(), servers()
    ollama.be_ollama()
    ollama.script = lambda _: "Fine."
    for name, value in {"OLLAMA_HOST": ollama.root, "OPENAI_BASE_URL": hosted.url, "AGENTNB_MODEL": "openai:m"}.items():
        monkeypatch.setenv(name, value)
    (folder / "config.toml").write_text('[model]\nprovider = "ollama"\nmodel = "auto"')
    assert Chain.from_folder(folder).run("Go").text == "Fine." and hosted.paths == []
    (folder / "config.toml").write_text('[model]\nmodel_name = "tiny"')
    with pytest.raises(SetupError, match="cannot have model_name"):
        Chain.from_folder(folder)
