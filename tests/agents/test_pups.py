"""Pups, one call at a time."""

import asyncio
import subprocess
import sys
from typing import Literal

import pytest
from pydantic import BaseModel

from agentnb import BaseTool, ModelError, Pup, PupError, ScriptedModel, ToolCall, ToolRegistry, configure
from agentnb.engine.schema import check
from tests.support.using import use


class Pet(BaseModel):
    name: str
    legs: int


class Loose(BaseModel):
    note: str | None = None


class Court(BaseModel):
    bail: str


def answer(kind, *replies):
    return Pup("Extract.", json_response=kind, model=ScriptedModel(replies, schema=True)).run_sync("Rex has four legs")


@pytest.mark.parametrize(
    ("kind", "reply", "expected"),
    [
        (None, "<think>hm</think> A dog. ", "A dog."),
        (None, "Bail is set at ten.", "Bail is set at ten."),
        (Pet, '{"name": "Rex", "legs": 4, "bail": null}', Pet(name="Rex", legs=4)),
        (Pet, 'Sure:\n```json\n{"name": "Rex", "legs": 4}\n```', Pet(name="Rex", legs=4)),
        (Pet.model_json_schema(), '{"name": "Rex", "legs": 4}', {"name": "Rex", "legs": 4}),
        (Literal["dog", "cat"], '{"value": "dog"}', "dog"),
        (Literal["dog", "cat"], "dog", "dog"),
        (list[str], '["Rex"]', ["Rex"]),
        (bool, '{"value": false}', False),
        (Court, '{"bail": "granted"}', Court(bail="granted")),
        (int | None, '{"value": null}', None),
        (Literal["yes", "unknown"], '{"value": "unknown"}', "unknown"),
    ],
)
def test_a_valid_value_comes_back(kind, reply, expected):
    assert answer(kind, reply) == expected


@pytest.mark.parametrize(
    ("kind", "replies", "subtype"),
    [
        (None, ["BAIL: no pet here"], PupError.UNCERTAIN),
        (None, ["<think>hm</think>**BAIL:** no pet here"], PupError.UNCERTAIN),
        (Pet, ["BAIL: no pet here"], PupError.UNCERTAIN),
        (Pet, ['{"name": null, "legs": 4, "bail": "no pet here"}'], PupError.UNCERTAIN),
        (Loose, ['{"bail": "no pet here"}'], PupError.UNCERTAIN),
        (Loose, ['{"note": 4}'] * 3, PupError.SCHEMA_VIOLATION),
        (Pet, ['{"name": "Rex"}'] * 3, PupError.SCHEMA_VIOLATION),
        (Pet, ["Rex, four"] * 3, PupError.INVALID_JSON),
        (float, ["NaN"] * 3, PupError.INVALID_JSON),
        (None, ["", " "], PupError.MODEL_ERROR),
        (None, [ModelError("down")], PupError.MODEL_ERROR),
        (None, [RuntimeError("a bug in a provider")], PupError.MODEL_ERROR),
        (None, [ToolCall("again")] * 3, PupError.GUARD_TRIPPED),
    ],
)
def test_anything_else_is_a_pup_error_with_its_cause(kind, replies, subtype):
    with pytest.raises(PupError) as caught:
        answer(kind, *replies)
    error = caught.value
    assert error.subtype == subtype and error.details
    assert (error.type, error.message == "no pet here") == (
        (PupError.COGNITIVE, True) if subtype == PupError.UNCERTAIN else (PupError.TECHNICAL, False)
    )


def test_missing_tools_and_configuration_are_missing_requirements():
    for lacking in (
        lambda: ToolRegistry().get_tools(["sextant"]),
        lambda: Pup("Hi", model="openai:m").run_sync("Hi"),
        lambda: Pup("Hi", model="m").run_sync("Hi"),
    ):
        with pytest.raises(PupError) as caught:
            lacking()
        assert caught.value.subtype == PupError.MISSING_REQUIREMENTS


def test_the_constraint_leaves_a_way_out_and_a_mistake_is_retried_with_its_error():
    pup = Pup(
        "Extract.",
        json_response=Pet,
        model=ScriptedModel(['{"name": "Rex", "legs": "many"}', '{"name": "Rex", "legs": 4}'], schema=True),
    )
    assert pup.run_sync("Rex").legs == 4
    first, second = pup.model.requests
    check(first.schema, {"name": None, "legs": None})
    assert "legs: Input should be a valid integer" in second.messages[-1].text


@pytest.mark.parametrize("name", ["null", '"Unknown"'])
def test_a_field_left_blank_is_a_bail(name):
    with pytest.raises(PupError, match="does not give name"):
        answer(Pet, f'{{"name": {name}, "legs": 4}}')


def test_only_a_small_model_is_sent_worked_examples():
    models = [ScriptedModel(["4"], tools=tools) for tools in (True, False)]
    assert [Pup("Count.", json_response=int, model=model).run_sync("Legs") for model in models] == [4, 4]
    assert [len(model.requests[0].messages) for model in models] == [1, 7]


def test_no_call_sees_another():
    pup = Pup("Echo.", model=ScriptedModel(lambda request: " ".join(message.text for message in request.messages)))
    assert [asyncio.run(pup.run(text)) for text in ("one", "two")] == ["one", "two"]


class Calculator(BaseTool):
    name = "calculator"
    description = "Do a sum"

    async def execute(self, operation: str, a: float, b: float = 1) -> str:
        """Do it.

        Args:
            operation: add or divide
        """
        return f"Result: {a + b if operation == 'add' else a / b}"


def test_a_registry_holds_built_ins_classes_and_pups():
    registry = ToolRegistry()
    registry.discover_tools()
    registry.register_tool(Calculator)
    Pup("Judge.", "judge", model=ScriptedModel(["BAIL: too close"])).register_as_tool(registry)
    listed = {tool["name"]: tool for tool in registry.list_tools()}
    assert list(listed) == ["get_current_weather", "get_datetime", "memory", "translate", "calculator", "judge"]
    assert [(info["type"], info["default"]) for info in listed["calculator"]["parameters"].values()] == [
        ("string", "None"),
        ("number", "None"),
        ("number", "1"),
    ]
    pup = Pup("Calculate.", tools=registry.get_tools(["calculator", "judge"]))
    assert use(pup, "calculator", operation="add", a=15, b=10).result == "Result: 25.0"
    assert use(pup, "calculator", operation="divide", a=1, b=0).status == "error"
    assert use(pup, "judge", prompt="Who won?").result == "judge gave no answer: too close"


def test_other_packages_offer_tools_by_entry_point(folder):
    (folder / "extra-1.dist-info").mkdir()
    (folder / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (folder / "extra-1.dist-info/entry_points.txt").write_text(
        "[agentnb.tools]\nwave = extra:wave\nbroken = extra:missing\n"
    )
    (folder / "extra.py").write_text("def wave(times: int): ...")
    code = "import agentnb; r = agentnb.ToolRegistry(); r.discover_tools(); print(list(r.tools)[-1])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "wave\n" and "broken" in done.stderr


def test_configure_reaches_a_pup_that_already_exists():
    pup = Pup("Go.", model=ScriptedModel([ToolCall("a"), ToolCall("b"), "Done."]))
    configure(max_iterations=2)
    with pytest.raises(PupError, match="by model turn 2"):
        pup.run_sync("Go")


@pytest.mark.parametrize("answer", ["Bail-out packages cost $5bn.", "bail", "Bail: $500"])
def test_an_answer_about_bail_is_an_answer(answer):
    assert Pup("Answer.", model=ScriptedModel([answer])).run_sync("Go") == answer
