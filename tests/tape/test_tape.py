"""The tape, through the Python API."""

import subprocess
import sys

import pytest

from agentnb import (
    AgentSession,
    Image,
    ModelError,
    Pup,
    ScriptedModel,
    SmartAgent,
    StoreError,
    TapeMiss,
    ToolCall,
    configure,
)
from agentnb.tape import file as tape_files
from agentnb.tape.normalise import normalise
from tests.support.helpers import KEY, all_bytes
from tests.support.server import Says, call


def restart():
    tape_files._open.clear()


def ask(result="4 m", prompt="A private question", **options):
    def tide():
        ran.append(result)
        return result

    ran = []
    agent = AgentSession(**({"tools": [tide], "tape": "t.jsonl"} | options))
    agent.chat(prompt)
    assert ran == [result]
    return agent.last_run


@pytest.fixture
def recorded(model):
    model.script = lambda body: (
        Says(f"It is {body['messages'][-1]['content']}", usage=(33, 4, 0))
        if body["messages"][-1]["role"] == "tool"
        else call("tide")
    )
    run = ask(api_key=KEY)
    restart()
    model.paths.clear()
    return run


def test_a_hit_reports_the_recording_runs_the_tools_and_probes_nothing(recorded, model, folder, monkeypatch):
    monkeypatch.delenv("AGENTNB_MODEL")
    run = ask()
    assert model.paths == [] and (run.text, run.model, run.usage) == ("It is 4 m", "mock", recorded.usage)
    assert run.trace.replayed.tolist() == [True, False, True] and run.messages == recorded.messages
    assert b"private question" not in all_bytes(folder) and KEY.encode() not in all_bytes(folder)


def test_a_changed_result_goes_to_the_model_from_that_point_on(recorded):
    run = ask("5 m")
    assert (run.text, run.trace.replayed.tolist(), run.tape_difference) == (
        "It is 5 m",
        [True, False, False],
        "a tool's result",
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"result": "5 m"}, "step 2: it differs from the recording in a tool's result"),
        ({"prompt": "Another"}, "step 1: it was never recorded"),
        ({"system_prompt": "Be rude."}, "the instructions"),
        ({"temperature": 0.5}, "the sampling settings"),
        ({"model": "other"}, r"the model \(it was mock\)"),
        ({"tools": []}, "the tools"),
    ],
)
def test_in_replay_mode_a_miss_names_the_step_and_the_difference(recorded, model, change, cause):
    configure(tape_mode="replay")
    with pytest.raises(TapeMiss, match=cause):
        ask(**change)
    assert model.paths == []


def test_a_test_replays_whatever_address_is_set(recorded, servers):
    elsewhere = servers()
    configure(tape_mode="replay")
    assert ask(base_url=elsewhere.url).text == "It is 4 m" and elsewhere.paths == []


def test_python_calls_use_no_tape_unless_given_one(home):
    pup = Pup("Go.", model=ScriptedModel(["one", "two"]))
    assert [pup.run_sync("Hi"), pup.run_sync("Hi")] == ["one", "two"] and not list(home.rglob("*.jsonl"))


def test_sampled_requests_replay_in_their_order():
    for script in (["one", "two"], []):
        restart()
        pup = Pup("Roll.", model=ScriptedModel(script), temperature=1, tape="t.jsonl")
        assert [pup.run_sync("Hi"), pup.run_sync("Hi")] == ["one", "two"]


def test_failures_are_not_recorded(model, folder):
    model.will(Says("Half an", cut_off=True), Says(), Says())
    for _ in range(2):
        with pytest.raises(ModelError):
            AgentSession(tape="t.jsonl").chat("Hi")
    assert not (folder / "t.jsonl").exists()


def test_a_pup_used_as_a_tool_replays_with_its_caller():
    for script in (["Inner."], []):
        inner = Pup("Help.", "inner", model=ScriptedModel(script))
        outer = Pup(
            "Ask.",
            model=ScriptedModel([ToolCall("inner", {"prompt": "Hi"}), "Outer."] * len(script)),
            tools=[inner],
            tape="t.jsonl",
        )
        assert outer.run_sync("Go") == "Outer." and outer.last_run.steps[1].result == "Inner."


def test_only_replay_mode_serves_the_clock_from_the_tape():
    def now():
        agent = SmartAgent(
            ScriptedModel([ToolCall("datetime", {"format_string": "%s %f"}), "Late."][-1 if times else 0 :]),
            tape="t.jsonl",
        )
        agent.chat_sync("Time?")
        times.append(agent.last_run.steps[1].result)

    times = []
    now()
    now()
    configure(tape_mode="replay")
    now()
    assert times[0] != times[1] == times[2]


def test_only_replay_mode_leaves_images_uncompared():
    def look(pixels, *script):
        return AgentSession(model=ScriptedModel(script), tape="t.jsonl").chat(["What?", Image.from_bytes(pixels)])

    assert [look(b"cat", "A cat."), look(b"dog", "A dog.")] == ["A cat.", "A dog."]
    configure(tape_mode="replay")
    assert [look(b"cat"), look(b"dog, drawn by another machine")] == ["A cat.", "A dog."]


def test_a_torn_last_line_and_a_windows_checkout_do_no_harm(recorded, folder):
    file = folder / "t.jsonl"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n")[:-40])
    assert ask().trace.replayed.tolist() == [True, False, False]
    restart()
    assert ask().trace.replayed.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("text", "cause"), [('{"v":2,"key":"k"}\n', "newer agentnb"), ("a,b\n1,2", "not a tape"), ('{"v":1}\n', "line 1")]
)
def test_a_newer_tape_or_another_kind_of_file_is_refused_untouched(model, folder, text, cause):
    (folder / "t.jsonl").write_text(text)
    with pytest.raises(StoreError, match=cause):
        ask()
    assert (folder / "t.jsonl").read_text() == text and model.requests == []


def test_several_processes_append_at_once(folder):
    code = (
        "import agentnb, sys\nfor n in range(50): agentnb.Pup('Go.', model=agentnb.ScriptedModel(['x' * 9000]), "
        "tape='t.jsonl').run_sync(f'{sys.argv[1]} {n}')"
    )
    assert [
        process.wait() for process in [subprocess.Popen([sys.executable, "-c", code, str(n)]) for n in range(4)]
    ] == [0] * 4
    assert len(tape_files.open_tape(folder / "t.jsonl").entries()) == 200


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("<Axes at 0x7f00aa11>\r\nnp.float64(1.5)", "<Axes at 0x55bb22cc>\n1.5"),
        ("a    object\nd    datetime64[ns]\ndtype: object", "a       str\nd    datetime64[us]\ndtype: object"),
        ("/lib/x.py:3: FutureWarning: old\n  call()\n7", "7"),
        (
            'Traceback:\n  File "/a.py", line 1, in f\n    f()\nKeyError',
            'Traceback:\n  File "/b.py", line 9, in g\nKeyError',
        ),
    ],
)
def test_what_varies_by_machine_is_not_compared(one, other):
    assert normalise(one) == normalise(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [("0xdeadbeef", "0xfeedface"), ("/api/users", "/api/orders"), ("kind object", "kind str"), ("1.50", "1.51")],
)
def test_data_is_compared(one, other):
    assert normalise(one) != normalise(other)
