"""Agent and SmartAgent."""

import asyncio
import json
import subprocess
import sys

import pytest

from agentnb import Agent, GuardTripped, ModelError, ScriptedModel, SetupError, SmartAgent, SmartAgentMode, ToolCall
from agentnb.agents.learning import find_learning
from tests.support.helpers import KEY, all_bytes
from tests.support.server import call
from tests.support.using import use

LESSON = "The best practice is to rotate signing tokens every week."
TOUR = """
import asyncio
from agentnb import SmartAgent, SmartAgentMode

async def main():
    agent = SmartAgent(llm="ollama", mode="solo")
    print(await agent.chat("What is new in tide tables?"))

    agent = SmartAgent(llm="ollama", mode="project")
    agent.create_project("gate", "Gate", goal="Guard the door", environment={"PYTHON": "3.12"}, key_files=["src/"])
    print(agent.switch_to_project("gate").title, agent.switch_to_project("other"))
    await agent.chat("Suggest a flow")
    print([entry.tags for entry in await agent.recall("signing tokens")])

    agent.switch_to_solo()
    await agent.chat("Summarise", stream=True, callbacks={"on_token": lambda token: print(token, end="|")})
    agent.set_mode(SmartAgentMode.PROJECT, project_id="gate")
    await agent.remember(memory_type="learning", title="Entry point", content="Start in door.py", tags=["cli"])
    print((await agent.recall("entry point", limit=3))[0].content)
    print(await agent.reason("Cookies or tokens?"), [project.project_id for project in agent.list_projects()])
    print(*agent.status().values())

asyncio.run(main())
"""


@pytest.mark.parametrize("where", ["script", "cell"])
def test_the_whole_surface_works_in_a_script_and_in_a_cell(model, kernels, monkeypatch, where):
    monkeypatch.setenv("SEARXNG_URL", model.root)
    model.pages["/search"] = {"results": [{"title": "Tides", "url": "u"}]}
    model.will(
        call("web_search", user_input="tides"),
        lambda body: body["messages"][-1]["content"].split()[0],
        f"Hello! {LESSON}",
        "Brief.",
        "Tokens.",
    )
    if where == "cell":
        printed = "".join(output["text"] for output in kernels().must(TOUR).outputs)
    else:
        printed = subprocess.run([sys.executable, "-c", TOUR], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == [
        "Tides",
        "Gate None",
        "[['auto-captured']]",
        "Bri|ef.|Start in door.py",
        "Tokens. ['gate']",
        "project gate Gate mock 11 1 2",
    ]
    assert ["Guard the door" in request["messages"][0]["content"] for request in model.requests] == [
        False,
        False,
        True,
        False,
        True,
    ]
    assert "step by step" in model.last_said() and "Suggest a flow" in str(model.requests[-1])


@pytest.fixture
def agent():
    made = SmartAgent(ScriptedModel(lambda _: "Fine."))
    made.switch_to_project(made.create_project("a", "A").project_id)
    return made


def remember(agent, text):
    return asyncio.run(agent.remember("context", "", text))


def test_the_ten_tools_are_offered():
    names = [tool["function"]["name"] for tool in asyncio.run(SmartAgent().get_all_tools())]
    assert (
        " ".join(names)
        == "web_search image_search datetime notes memory bash add_cron_job list_cron_jobs remove_cron_job get_crons"
    )
    assert asyncio.run(Agent().get_all_tools()) == []


def test_creating_a_project_again_updates_it_and_keeps_its_memories(agent):
    remember(agent, "A fact")
    assert (agent.create_project("a", goal="New").title, agent.status()["memory_entries"]) == ("A", 1)
    assert "Goal: New" in agent.system_prompt


def test_an_unknown_project_or_mode_changes_nothing(agent):
    for wrong in (
        lambda: agent.set_mode("project", "b"),
        lambda: agent.set_mode("duet"),
        lambda: SmartAgent(project_id="b"),
    ):
        with pytest.raises(SetupError):
            wrong()
    assert (agent.mode, agent.project_id) == (SmartAgentMode.PROJECT, "a")


def test_secret_looking_values_are_masked_in_the_prompt_and_the_store(agent, home):
    agent.create_project(
        "a",
        environment={"DB_PASSWORD": "hunter2", "URL": "postgres://me:hunter2@db/x", "OTHER": KEY, "MAX_TOKENS": "99"},
    )
    assert (
        "hunter2" not in agent.system_prompt
        and KEY not in agent.system_prompt
        and "MAX_TOKENS=99" in agent.system_prompt
    )
    assert b"hunter2" not in all_bytes(home)


def test_relevant_memories_go_into_the_turn_once_and_within_a_budget(agent):
    for text in (
        "The fiscal year ends in March",
        "Lunch is at noon",
        *(f"Budget line {n} " + "detail " * 200 for n in range(9)),
    ):
        remember(agent, text)
    for question in ("When does the fiscal year end?", "And the fiscal year before?", "What is the budget?"):
        agent.chat_sync(question)
    first, _, second, _, third = (message.text for message in agent.model.requests[-1].messages)
    assert "March" in first and "Lunch" not in first and "March" not in second and 500 < len(third) < 1800
    assert len(agent.last_run.recalled) == third.count("Budget line")


def test_a_conversation_does_not_carry_one_projects_memories_into_another(agent):
    remember(agent, "The password hint is walrus")
    agent.chat_sync("What is the password hint?")
    agent.switch_to_solo()
    agent.switch_to_project(agent.create_project("b").project_id)
    agent.chat_sync("What is the password hint?")
    assert "walrus" not in str(agent.model.requests[-1]) and asyncio.run(agent.recall("password")) == []
    agent.switch_to_project("a")
    assert len(agent.get_session().turns) == 1


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (f"Hi there. {LESSON} Remember to back up the ledger tables nightly.", LESSON),
        (
            "- **Key insight:** joins on v1.2 ids, e.g. Orders, drop rows.\n- Other",
            "Key insight: joins on v1.2 ids, e.g. Orders, drop rows.",
        ),
        ("Thanks! Remember to have a great day and enjoy the weekend!", None),
        ("This method returns the mean of every numeric column.", None),
        ("What is the best practice for signing release tokens?", None),
        ("Run:\n```\n# remember to close every database connection\n```", None),
        ("The solution is simple.", None),
        ("The fix is to square with `x**2` and pass **kwargs in St. Louis runs.",) * 2,
        ("I don't have enough information to make a recommendation about churn.", None),
    ],
)
def test_a_learning_is_one_whole_telling_sentence(answer, expected):
    assert find_learning(answer) == expected


def test_a_learning_is_captured_once_and_only_in_a_project(agent):
    agent.model = ScriptedModel(
        [LESSON, LESSON, LESSON.replace("The best", "Best"), "The fix is to cache parsed config files."]
    )
    for _ in range(3):
        agent.chat_sync("Advice?")
    assert agent.status()["memory_entries"] == 1
    agent.switch_to_solo()
    agent.chat_sync("Advice?")
    assert agent.status()["memory_entries"] == 0 and len(asyncio.run(agent.recall("tokens"))) == 1


def test_named_sessions_are_apart_and_can_be_cleared(agent):
    agent.chat_sync("one", session_id="x")
    agent.chat_sync("two")
    agent.clear_session()
    assert [len(agent.get_session(name).messages) for name in ("x", "default")] == [2, 0]


def test_callbacks_and_approval():
    seen, agent = [], Agent()
    schema = {
        "type": "function",
        "function": {"name": "echo", "parameters": {"properties": {"n": {"type": "integer"}}}},
    }
    agent.add_custom_tool(schema, lambda n: n, requires_confirmation=True)

    async def approve(session_id, name, arguments):
        return {"n": arguments["n"] + 1}

    def note(*arguments):
        seen.append(arguments)

    agent.set_callbacks(
        on_tool_start=note, on_tool_end=note, on_final_message=note, on_token=note, on_tool_approval=approve
    )
    use(agent, "echo", n=1)
    assert seen == [("default", "echo", {"n": 2}), ("default", "echo", "2"), ("default", "Done.")]
    with pytest.raises(SetupError, match="on_tokens"):
        agent.set_callbacks(on_tokens=print)


def test_a_walkthrough_is_appended_and_left_in_the_history(capsys):
    agent = SmartAgent(ScriptedModel([ToolCall("datetime"), "It is late.", "Checked the clock."]))
    answer = agent.chat_sync("Time?", generate_walkthrough=True)
    assert (
        answer
        == "It is late.\n\n## Walkthrough Summary\n\nChecked the clock."
        == agent.get_session().messages[-1]["content"]
    )
    assert not agent.model.requests[-1].tools and "datetime" in agent.model.requests[-1].messages[0].text
    assert (
        agent.print_execution_summary().splitlines() == agent.get_execution_summary() and capsys.readouterr().out == ""
    )
    assert [step["kind"] for step in json.loads(agent.get_execution_summary_json())["steps"]] == [
        "model",
        "tool",
        "model",
        "model",
    ]


def test_failures_raise_and_telemetry_counts_them():
    agent = SmartAgent(
        ScriptedModel([ToolCall("missing"), ModelError("down"), "Fine."]), max_iterations=1, telemetry=True
    )
    for error in (GuardTripped, ModelError):
        with pytest.raises(error):
            agent.chat_sync("Go")
    agent.chat_sync("Go", session_id="other")
    default, other = agent.telemetry.values()
    assert (default["requests"], default["tool_calls"], default["errors"], default["cost"]) == (1, 1, 2, None)
    assert other["errors"] == 0 and other["input_tokens"] > 0 and other["p95_seconds"] > 0


def test_debug_goes_through_logging(caplog, capsys):
    use(SmartAgent(debug=True), "datetime")
    assert "Tool datetime: ok" in caplog.text and capsys.readouterr().out == ""


def test_capabilities_override_what_the_server_says(model):
    model.will("Hello.")
    agent = Agent(tools=["datetime"], capabilities={"supports_tools": False, "window": 4096})
    agent.chat_sync("Hi")
    assert "tools" not in model.requests[0] and agent.capabilities.window == 4096


def test_tools_can_be_switched_off_and_a_prompt_replaced(agent):
    agent.disable_tools("testing")
    agent.set_system_message("Speak French.")
    agent.chat_sync(
        [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]
    )
    [request] = agent.model.requests
    assert not request.tools and request.system.startswith("Speak French.") and len(request.messages[0].images) == 1


def test_a_learning_that_says_the_opposite_is_no_duplicate(agent):
    agent.model = ScriptedModel(
        [f"The fix is to use the {a} instead of the {b}." for a, b in [("mean", "mode"), ("mode", "mean")]]
    )
    agent.chat_sync("Advice?")
    agent.chat_sync("Sure?")
    assert agent.status()["memory_entries"] == 2


def test_storing_a_text_again_adds_its_tags_and_another_case_is_another_text(agent):
    for content, tags in (("Sizes are in MB", ["disk"]), ("Sizes are in MB", ["units"]), ("Sizes are in Mb", [])):
        asyncio.run(agent.remember("context", None, content, tags))
    [found] = asyncio.run(agent.recall("units"))
    assert found.tags == ["disk", "units"] and agent.status()["memory_entries"] == 2
