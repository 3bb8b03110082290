"""Ways in which models and servers break a tool loop. The numbers only group them."""

import json

import pytest

from agentnb import Agent, AgentSession, GuardTripped, ModelError, ToolDef
from tests.support.helpers import KEY, assert_valid_history
from tests.support.server import Raw, Says, call, delta, sse, stream

HULL = [("tide", "Hull", 1)]
TIDE = '{"name":"tide","arguments":{"port":"Hull"}}'


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    def tide(port: str, days: int = 1):
        ran.append(("tide", port, days))
        return "4 m"

    def tag(labels: list[str]):
        ran.append(("tag", labels))

    def now():
        ran.append(("now",))
        return "noon"

    return [tide, tag, now]


@pytest.fixture
def agent(model, tools):
    made = AgentSession(tools=tools)
    yield made
    for request in model.requests:
        assert_valid_history(request["messages"])
    assert_valid_history(made.history())


def fragment(name=None, arguments=None, **more):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


def calls(*fragments, finish="tool_calls", used=5):
    return stream(*fragments, delta(finish) | {"usage": {"prompt_tokens": 9, "completion_tokens": used}}, "[DONE]")


def one_call(name, arguments, **options):
    return calls(fragment(name, arguments, id="c1", index=0), **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(
            f"<tool_call>{TIDE}</tool_call>\n<tool_call>{TIDE.replace('Hull', 'Ayr')}",
            [*HULL, ("tide", "Ayr", 1)],
            id="01 hermes",
        ),
        pytest.param(
            "Checking.\n<function=tide>\n<parameter=port>\nHull\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
            [("tide", "Hull", 2)],
            id="02 qwen",
        ),
        pytest.param(
            "<tool_call>\n<function=tide>\n<parameter=port>\nHull\n</parameter>\n</function>\n</tool_call>",
            HULL,
            id="02 qwen in tags",
        ),
        pytest.param('<|python_tag|>{"name":"tide","parameters":{"port":"Hull"}}', HULL, id="03 llama tag"),
        pytest.param('<function=tide>{"port":"Hull"}</function>', HULL, id="03 llama function"),
        pytest.param('[TOOL_CALLS]tide[ARGS]{"port":"Hull"}', HULL, id="04 mistral"),
        pytest.param('[TOOL_CALLS][{"name":"now","arguments":{}}]', [("now",)], id="04 older mistral"),
        pytest.param(TIDE, HULL, id="05 bare"),
        pytest.param(f"```json\n{TIDE}\n```", HULL, id="05 fenced"),
        pytest.param(
            "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>commentary "
            'to=functions.tide <|constrain|>json<|message|>{"port":"Hull"}',
            HULL,
            id="06 harmony",
        ),
        pytest.param(
            '<tool_call>{"name":"tag","arguments":{"labels":["</tool_call>"]}}</tool_call>',
            [("tag", ["</tool_call>"])],
            id="08 tag in a value",
        ),
        pytest.param("<tool_call>tide\n<arg_key>port</arg_key><arg_value>Hull</arg_value></tool_call>", HULL, id="glm"),
        pytest.param(f"[TOOL_REQUEST]{TIDE}[END_TOOL_REQUEST]", HULL, id="lm studio"),
    ],
)
def test_a_call_written_as_text_is_run_stored_as_a_call_and_never_shown(model, tools, ran, text, expected):
    model.will(Says(list(text)), "Done.")
    shown = []
    assert Agent(tools=tools).chat_sync("Go", streaming_funct=shown.append) == "Done."
    assert ran == expected
    assert len(model.requests[1]["messages"][2]["tool_calls"]) == len(expected)
    assert "".join(shown) in ("Done.", "Checking.\nDone.")


@pytest.mark.parametrize(
    "text",
    [
        f"A call looks like {TIDE}, you see.",
        f"Write `<tool_call>{TIDE}</tool_call>`.",
        '{"name": "Ada", "arguments": {}}',
        "[1, 2]",
    ],
)
def test_05_an_example_stays_text(model, tools, ran, text):
    model.will(Says(list(text)))
    shown = []
    assert (
        Agent(tools=tools).chat_sync(f"<tool_call>{TIDE}</tool_call>", streaming_funct=shown.append)
        == text
        == "".join(shown)
    )
    assert ran == []


def test_07_a_call_in_the_reasoning_counts_only_when_nothing_else_came(model, agent, ran):
    thought = f"I will look. <tool_call>{TIDE}</tool_call>"
    model.will(Says(reasoning=thought), Says("Done.", reasoning=thought))
    assert agent.chat("Go") == "Done." and ran == HULL


def test_09_pseudo_code_is_never_run(model, agent, ran):
    model.will("```tool_code\nprint(now())\n```")
    agent.chat("Go")
    assert ran == [] and "seems not to support tools" in agent.last_run.notices[0]


def test_09_a_server_that_refuses_tools_gets_them_as_text(model, agent, ran):
    model.will(Raw({"error": {"message": "tools param requires --jinja flag"}}, 500), f"[{TIDE}]", "4 m.")
    assert agent.chat("The tide at Hull?") == "4 m." and ran == HULL
    assert all("tools" not in request for request in model.requests[1:])


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        pytest.param(one_call("tide", {"port": "Hull"}), HULL, id="10 object"),
        pytest.param(one_call("tide", json.dumps('{"port":"Hull"}')), HULL, id="11 encoded twice"),
        pytest.param(one_call("now", ""), [("now",)], id="12 empty"),
        pytest.param(one_call("now", None), [("now",)], id="12 null"),
        pytest.param(one_call("tide", '{"port":"007","days":"2"}'), [("tide", "007", 2)], id="13 number as text"),
        pytest.param(one_call("tag", json.dumps({"labels": '["a"]'})), [("tag", ["a"])], id="13 list as text"),
        pytest.param(one_call("tide<|channel|>commentary", '{"port":"Hull"}'), HULL, id="18 control tokens"),
        pytest.param(
            calls(fragment("now", "{}", id=""), fragment("tide", '{"port":"Hull"}', id="")),
            [("now",), *HULL],
            id="20 no id",
        ),
        pytest.param(calls(*[fragment("now", "{}", id="c1", index=0)] * 2), [("now",)], id="22 replayed"),
        pytest.param(
            calls(
                fragment("now", "{}", id="a", index=0),
                fragment("tide", '{"port":', id="b", index=0),
                fragment(None, '"Hull"}', index=0),
            ),
            [("now",), *HULL],
            id="24 every index 0",
        ),
        pytest.param(
            calls(
                fragment("tide", '{"po', id="a"), fragment("now", "{}", id="b"), fragment(None, 'rt":"Hull"}', id="a")
            ),
            [*HULL, ("now",)],
            id="25 no index",
        ),
        pytest.param(calls(fragment("tide", '{"po'), fragment(None, 'rt":"Hull"}')), HULL, id="25 neither"),
        pytest.param(
            calls(fragment("tide", '{"port":', id="a", index=0), fragment("tide", '"Hull"}', index=0)),
            HULL,
            id="26 name repeated",
        ),
        pytest.param(one_call("now", "{}", finish="stop"), [("now",)], id="27 stop"),
        pytest.param(one_call("now", "{}", finish=None), [("now",)], id="27 no reason"),
        pytest.param(Says("One moment.", [("now", {})]), [("now",)], id="49 text and calls"),
    ],
)
def test_an_odd_call_is_understood(model, agent, ran, reply, expected):
    model.will(reply, "Done.")
    assert agent.chat("Go") == "Done." and ran == expected
    assert all(
        isinstance(json.loads(one["function"]["arguments"]), dict)
        for one in model.requests[1]["messages"][1]["tool_calls"]
    )


def test_13_values_are_converted_for_a_json_schema_too(model):
    got = []
    fields = {"id": {"type": "string"}, "n": {"type": "integer"}, "on": {"type": "boolean"}, "opt": {"type": "string"}}
    model.will(call("f", id="007", n="2", on="true", opt=None), "Done.")
    AgentSession(tools=[ToolDef("f", "", {"properties": fields}, lambda **given: got.append(given))]).chat("Go")
    assert got == [{"id": "007", "n": 2, "on": True}]


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        pytest.param(one_call("tide", '{"port":"Hu', finish="length"), "length limit", id="14 cut off"),
        pytest.param(one_call("now", "", finish="length"), "length limit", id="14 cut off before the arguments"),
        pytest.param(
            Says('<tool_call>{"name":"tide","arguments":{"port":"Hu', cut_off=True),
            "length limit",
            id="14 cut off as text",
        ),
        pytest.param(one_call("tide", '{"port":"Hu', used=4096), "length limit", id="15 cut off but mislabelled"),
        pytest.param(one_call("tide", '{"port": Hull"}'), "not valid JSON", id="16 malformed"),
        pytest.param(one_call("tide", '{"port":"Hu'), '{"port":"Hu', id="17 quoted back"),
        pytest.param(one_call("tide", "[" * 5000), "Not run", id="17 nested without end"),
        pytest.param(one_call("tides.get", "{}"), "tide, tag, now", id="18 unknown name"),
    ],
)
def test_a_broken_call_is_not_run_and_leaves_the_history_sound(model, agent, ran, reply, told):
    model.will(reply, "Sorry.")
    assert agent.chat("Go") == "Sorry." and ran == []
    [stored] = model.requests[1]["messages"][1]["tool_calls"]
    assert stored["function"]["arguments"] == "{}" and stored["function"]["name"].isidentifier()
    assert told in model.last_said()


def test_19_a_call_that_the_server_rejects_is_fed_back_a_bounded_number_of_times(model, agent):
    rejected = Raw({"error": {"code": "tool_use_failed", "message": "missing port", "failed_generation": "{}"}}, 400)
    model.will(rejected, "Done.", rejected, rejected, rejected)
    assert agent.chat("Go") == "Done." and "missing port" in model.last_said()
    with pytest.raises(ModelError, match="kept refusing"):
        agent.chat("Again")


def test_21_an_id_that_is_reused_is_renamed(model, agent):
    model.will(one_call("now", "{}"), "One.", one_call("now", "{}"), "Two.")
    agent.chat("Go")
    agent.chat("Again")
    assert len({message["tool_call_id"] for message in agent.history() if message["role"] == "tool"}) == 2


def test_23_ids_are_mapped_for_a_strict_provider(model, agent):
    model.will(call("now"), "One.", "Two.")
    agent.chat("Go")
    agent.model, agent.base_url = "mistralai:m", model.url
    agent.chat("Again")
    sent = model.requests[-1]["messages"][2]["tool_call_id"]
    assert len(sent) == 9 and sent.isalnum()


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        pytest.param(
            stream(delta("stop", content="Hi"), delta("stop", content=" all")), "Hi all", id="28 finish on every chunk"
        ),
        pytest.param(stream({"choices": []}, {"choices": [{}]}, delta("stop", content="Hi")), "Hi", id="29 no choices"),
        pytest.param(
            Raw(sse(delta("stop", content="a\u2028b\u0085c")), kind="text/event-stream", split_seed=1),
            "a\u2028b\u0085c",
            id="32 separators",
        ),
        pytest.param(
            stream(delta(content=[{"type": "text", "text": "9"}]), delta(content=None), delta("stop", content="!")),
            "9!",
            id="33 list",
        ),
        pytest.param(Says(["<thi", "nk>hm</th", "ink>", "Noon"]), "Noon", id="34 split tag"),
        pytest.param(Says(["1 <", " 2 <thi"]), "1 < 2 <thi", id="34 held text is flushed"),
        pytest.param(
            Says(["Wrap it in `<think>", "` and `</think>`."]),
            "Wrap it in `<think>` and `</think>`.",
            id="36 literal tag",
        ),
    ],
)
def test_odd_text_is_read_and_streamed(model, tools, reply, expected):
    model.will(reply)
    shown = []
    assert Agent(tools=tools).chat_sync("Go", streaming_funct=shown.append) == expected == "".join(shown)


def test_30_an_error_under_200_is_retried_only_if_nothing_was_shown(model, agent, ran):
    error = {"error": {"code": 502, "message": "upstream"}}
    model.will(stream(fragment("now", "{}", id="a"), error), "Fine.", stream(delta(content="High"), error), "never")
    assert agent.chat("Go") == "Fine." and ran == []
    with pytest.raises(ModelError, match="upstream"):
        agent.chat("Again")


def test_31_a_stream_that_just_stops_is_incomplete(model, agent):
    model.will(stream(delta(content="High tide is at")))
    with pytest.raises(ModelError, match="incomplete"):
        agent.chat("Go")


def test_35_a_lone_closing_tag_makes_reasoning_of_what_came_before(model, agent):
    from agentnb.agents.face import Options

    model.will(Says(["hm, ", "easy</think>", "\nNoon"]))
    events = []
    run = agent.respond("Go", Options(listeners=[lambda event: events.append(type(event).__name__)]))
    assert (run.text, run.replies[0].reasoning) == ("Noon", "hm, easy")
    assert events[-3:] == ["TextWasReasoning", "TextDelta", "ModelFinished"]


def test_37_reasoning_alone_is_no_answer(model, agent):
    model.will(Says(reasoning="hm"), "Noon.", Says("<think>hm", cut_off=True))
    assert agent.chat("Go") == "Noon."
    with pytest.raises(ModelError, match="cut off"):
        agent.chat("Again")


def test_38_and_39_opaque_data_goes_back_to_its_own_provider_alone(model, agent):
    signature = {"google": {"thought_signature": "sealed"}}
    details = [delta(reasoning_details=[{"type": "reasoning.text", "index": 0, "text": part}]) for part in ("a", "b")]
    model.will(
        calls(fragment("now", "{}", id="a", extra_content=signature)),
        "1",
        calls(*details, fragment("now", "{}", id="b")),
        "2",
        "3",
        "4",
    )
    for name in ("gemini:m", "openrouter:m", "groq:m", "gemini:m"):
        agent.model, agent.base_url = name, model.url
        agent.chat("Go")
    gemini, router, groq, again = (model.requests[at]["messages"] for at in (1, 3, 4, 5))
    assert gemini[1]["tool_calls"][0]["extra_content"] == signature
    assert router[5]["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "ab"}]
    assert {key for message in groq for key in message} == {
        "role",
        "content",
        "tool_calls",
        "tool_call_id",
    } and "sealed" not in str(groq)
    assert "skip_thought_signature_validator" in str(again[5])


def test_40_signed_thinking_is_dropped_after_an_edit(server, tools):
    server.will(Says(calls=[("now", {})], reasoning="hm"), "One.", "Two.", "Three.")
    agent = Agent(model="anthropic:m", base_url=server.url, api_key=KEY, tools=tools)
    agent.chat_sync("Go")
    agent.chat_sync("Again")
    agent.set_system_message("Be formal.")
    agent.chat_sync("Once more")
    assert ["sealed" in json.dumps(request) for request in server.requests] == [False, True, True, False]


def test_41_an_interrupt_leaves_no_call_without_a_result(model, agent):
    @agent.tool
    def slow():
        raise KeyboardInterrupt

    model.will(Says(calls=[("now", {}), ("slow", {}), ("tide", {"port": "Hull"})]), "Back.")
    with pytest.raises(KeyboardInterrupt):
        agent.chat("Go")
    assert agent.last_run.trace.status.tolist() == ["ok", "ok", "interrupted", "interrupted"]
    assert agent.chat("Hello?") == "Back."


def test_42_trimming_never_parts_a_call_from_its_result(model, agent):
    model.be_llama_cpp(window=1500)
    model.script = lambda body: (
        call("now") if "tools" in body and body["messages"][-1]["role"] == "user" else "word " * 60
    )
    for number in range(20):
        agent.chat(f"Question {number}")
    assert "Notes on the earlier conversation" in model.requests[-1]["messages"][0]["content"]


def test_43_ollama_is_told_its_window_and_not_to_truncate(model):
    model.be_ollama()
    model.will(Says("Hm.", usage=(500, 1, 0)))
    agent = AgentSession()
    agent.chat("word " * 2500)
    assert model.requests[0]["options"]["num_ctx"] == 8192 and model.requests[0]["truncate"] is False
    assert "may have cut" in agent.last_run.notices[0]


def test_44_a_huge_result_is_capped_and_the_question_kept(model, agent):
    model.be_llama_cpp(window=2048)
    agent.tool("dump")(lambda: "x" * 150_000)
    model.will(call("dump"), "Done.")
    agent.chat("The question")
    question, _, result = model.requests[1]["messages"]
    assert question["content"] == "The question" and len(result["content"]) < 1000 and "left out" in result["content"]
    assert len(agent.history()[2]["content"]) == 150_000 and agent.last_run.notices


def test_45_project_and_memory_text_need_no_second_system_message(model):
    from agentnb import MemoryEntry, SmartAgent

    agent = SmartAgent()
    agent.create_project("p", goal="Chart the tides")
    agent.switch_to_project("p")
    agent.place().shelf().add(MemoryEntry("Hull floods in March"))
    model.will("Yes.")
    agent.chat_sync("Does Hull flood?")
    system, user = model.requests[0]["messages"]
    assert "Chart the tides" in system["content"] and "floods in March" in user["content"]


def test_46_a_schema_is_applied_only_after_the_tools(model, agent):
    model.will(call("tide", port="Hull"), "It is 4 m.", '{"value": 4}')
    assert agent.chat("Tide?", schema=int) == 4
    assert [("tools" in request, "response_format" in request) for request in model.requests] == [
        (True, False),
        (True, False),
        (False, True),
    ]


def test_47_a_schema_is_always_checked(model):
    model.will('{"unit": "feet"}', '{"unit": "m"}')
    assert AgentSession().chat("Unit?", schema={"type": "object", "properties": {"unit": {"enum": ["m"]}}}) == {
        "unit": "m"
    }
    assert "feet" in model.last_said()


def test_48_a_repeated_call_is_warned_of_and_then_stopped(model, agent, ran):
    model.will(
        *[
            one_call("tide", text)
            for text in ('{"port":"Hull","days":1}', '{"days":1, "port":"Hull"}', '{"port":"Hull","days":1}')
        ]
    )
    with pytest.raises(GuardTripped, match="Repetition"):
        agent.chat("Go")
    assert len(ran) == 2 and "same call" in model.last_said()


def test_50_an_empty_reply_is_retried_once(model, agent):
    model.will(Says(), Says(), "never")
    with pytest.raises(ModelError, match="empty reply"):
        agent.chat("Go")
    assert len(model.requests) == 2


def test_51_the_trace_shows_that_no_tool_ran(model, agent):
    model.will("The tool says 4 m.")
    agent.chat("Go")
    assert agent.last_run.trace.kind.tolist() == ["model"]


def test_52_twins_under_different_ids_are_each_approved(model, answers):
    rolls = []
    agent = AgentSession()
    agent.tool("roll", requires_confirmation=True)(lambda: rolls.append(1))
    answers += ["y", "y", "n"]
    model.will(Says(calls=[("roll", {})] * 3), "Done.")
    agent.chat("Roll")
    assert len(rolls) == 2 and len(answers.asked) == 3
