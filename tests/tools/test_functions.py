"""Typed functions as tools."""

import datetime
import enum
import functools
from typing import Literal

import pandas as pd
import pytest
from pydantic import BaseModel, Field

from agentnb import AgentSession, SetupError, ToolDef
from agentnb.tools.function import as_tool
from tests.support.using import use


class Colour(enum.Enum):
    RED = "red"


class Point(BaseModel):
    x: int


def draw(
    points: list[Point], colour: Colour, day: datetime.date, schema: Literal["a", "b"] = "a", size: int = Field(3, le=9)
):
    return {"first": points[0], "colour": colour, "day": day.strftime("%A"), "schema": schema, "size": size}


def test_hints_give_the_schema_and_the_values():
    parameters = as_tool(draw).parameters
    assert parameters["required"] == ["points", "colour", "day"] and "$ref" not in str(parameters)
    assert parameters["properties"]["points"]["items"]["properties"] == {"x": {"type": "integer"}}
    row = use(AgentSession(tools=[draw]), "draw", points=[{"x": 1}], colour="red", day="2027-01-02")
    assert row.result == '{"first": {"x": 1}, "colour": "red", "day": "Saturday", "schema": "a", "size": 3}'


def test_wrong_arguments_are_named_to_the_model():
    row = use(AgentSession(tools=[draw]), "draw", points=[{"x": "one"}], colour="red", size=10, extra=1)
    assert row.status == "error" and all(word in row.result for word in ("points.0.x", "day", "size", "extra"))


@pytest.mark.parametrize(
    "docstring",
    [
        "Look up.\n\nArgs:\n    port: The harbour.",
        "Look up.\nArgs:\n    port (str): The\n        harbour.",
        "Look up.\n\n:param port: The harbour.",
        "Look up.\n\nParameters\n----------\nport : str\n    The harbour.",
    ],
)
def test_docstrings_of_each_style_describe_the_parameters(docstring):
    def tide(port: str): ...

    tide.__doc__ = f"\n{docstring}"
    tool = as_tool(tide)
    assert (tool.description, tool.parameters["properties"]["port"]["description"]) == ("Look up.", "The harbour.")


def test_closures_of_one_function_keep_their_own_values():
    def make(base):
        def add(n: int = base):
            return base + n

        return add

    assert [use(AgentSession(tools=[make(base)]), "add").result for base in (1, 2)] == ["2", "4"]
    assert use(AgentSession(tools=[functools.partial(make(1), n=5)]), "add").result == "6"


@pytest.mark.parametrize(
    ("error", "told"), [(KeyError("region"), "KeyError: 'region'"), (SystemExit(2), "SystemExit: 2")]
)
def test_a_failure_is_a_result(error, told):
    def fail():
        raise error

    row = use(AgentSession(tools=[fail]), "fail")
    assert (row.status, row.result) == ("error", told)


@pytest.mark.parametrize(
    "wrap", [lambda frame: frame, lambda frame: frame.n, lambda frame: {"table": frame}, lambda frame: frame.to_numpy()]
)
def test_a_million_rows_become_a_short_summary(wrap):
    def load():
        return wrap(pd.DataFrame({"n": range(1_000_000)}))

    result = use(AgentSession(tools=[load]), "load").result
    assert len(result) < 1000 and "1000000" in result.replace(",", "")


def test_what_cannot_be_a_tool_is_refused_with_the_cause():
    def takes_a_frame(frame: pd.DataFrame): ...

    with pytest.raises(SetupError, match="takes_a_frame cannot be a tool"):
        as_tool(takes_a_frame)
    with pytest.raises(SetupError, match=r"'a\.b'"):
        ToolDef("a.b", "", {}, print)
    with pytest.raises(SetupError, match="not a valid JSON Schema"):
        ToolDef("a", "", {"properties": {"x": {"type": "str"}}}, print)


def test_a_schema_cannot_make_a_request(server):
    with pytest.raises(SetupError):
        ToolDef("a", "", {"properties": {"x": {"$ref": f"{server.root}/schema.json"}}}, print)
    assert server.paths == []


def test_the_decorator_takes_a_schema_or_reads_the_function():
    agent = AgentSession(system_prompt="Be helpful.")
    schema = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}

    @agent.tool(name="shout", description="Upper-case a word", parameters=schema)
    def upper(word):
        return word.upper()

    @agent.tool
    async def length(word: str) -> int:
        return len(word)

    assert (
        upper("a") == "A"
        and use(agent, "shout", word="hi").result == "HI"
        and use(agent, "length", word="hi").result == "2"
    )
    assert "required" in use(agent, "shout").result
    assert [message["role"] for message in agent.history()[:5]] == ["system", "user", "assistant", "tool", "assistant"]
