"""Running `map()` again, its limits, and inputs that are more than text."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from multiprocessing import get_context
from typing import Literal

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, field_validator

from agentnb import Image, ModelError, Pup, PupError, Reply, ScriptedModel, ToolCall, Usage
from agentnb.models.endpoints import ENDPOINTS


def said(request):
    return request.messages[-1].text


def test_scattered_failures_never_add_up_to_a_run_of_them():
    pup = Pup("Echo.", model=ScriptedModel(lambda request: "ok" if int(said(request)) % 3 else ModelError("filtered")))
    for rows in (90, 120):
        assert pup.map(range(rows)).status.value_counts().to_dict() == {"ok": rows * 2 // 3, "failed": rows // 3}


def test_a_row_that_tripped_a_guard_is_asked_again():
    def look() -> str:
        return "nothing"

    script = [ToolCall("look")] * 3 + ["Found."]
    pup = Pup("Look.", tools=[look], model=ScriptedModel(script))
    assert [pup.map(["a"]).status[0] for _ in range(3)] == ["failed", "ok", "ok"]


@pytest.mark.parametrize("in_processes", [False, True])
def test_two_servers_that_use_one_model_name_each_give_their_own_answers(servers, in_processes):
    first, second = servers(), servers()
    first.script, second.script = lambda _: "from the first", lambda _: "from the second"
    urls = [first.url, second.url, f"{first.url}/", second.url]
    with ProcessPoolExecutor(1, get_context("spawn")) if in_processes else nullcontext() as executor:
        frames = [Pup("Say.", model="default", base_url=url).map(["a"], executor=executor) for url in urls]
    assert [frame.iloc[0, 0] for frame in frames] == ["from the first", "from the second"] * 2
    assert len(first.requests) == len(second.requests) == 1


def test_the_default_address_is_told_from_one_that_is_named(servers, monkeypatch):
    usual, other = servers(), servers()
    usual.be_ollama(["completion"])
    usual.script, other.script = lambda _: "from the usual", lambda _: "from the other"
    monkeypatch.delenv("OLLAMA_HOST")
    monkeypatch.setitem(ENDPOINTS, "ollama", replace(ENDPOINTS["ollama"], url=usual.root))
    for text, urls in (("a", [None, other.url]), ("b", [other.url, None])):
        answers = {url: Pup("Say.", model="mock", base_url=url).map([text]).iloc[0, 0] for url in urls}
        assert answers == {None: "from the usual", other.url: "from the other"}


@pytest.fixture
def clocked():
    """A hosted pup whose tool never gives the same result twice."""
    ticks = iter(range(10**6))

    def clock() -> int:
        return next(ticks)

    def reply(request):
        return ToolCall("clock") if request.messages[-1].role == "user" else Reply("ok", usage=Usage(500, 50))

    model = ScriptedModel(reply)
    model.host = "models.invalid"
    return Pup("Tell the time.", tools=[clock], model=model)


@pytest.mark.parametrize(("limit", "cause"), [({"max_tokens": 3000}, "pass the limit"), ({}, "Nothing was sent")])
def test_recorded_rows_whose_tool_results_change_are_held_to_the_limit_or_asked_about(clocked, limit, cause):
    clocked.map(range(250), max_tokens=10**9)
    clocked.model.requests.clear()
    with pytest.raises(PupError, match=cause):
        clocked.map(range(250), **limit)
    assert len(clocked.model.requests) < 20


def test_the_limit_counts_what_a_nested_pup_spends():
    inner = Pup("Help.", "inner", model=ScriptedModel(lambda _: Reply("ok", usage=Usage(5000, 0))))
    script = ScriptedModel(
        lambda request: "ok" if request.messages[1:] else ToolCall("inner", {"prompt": said(request)})
    )
    with pytest.raises(PupError, match="pass the limit"):
        Pup("Delegate.", tools=inner, model=script).map(range(20), max_tokens=6000)
    assert len(inner.model.requests) == 1


def test_arrays_arrive_whole_and_images_as_images():
    pup, picture = Pup("Look.", model=ScriptedModel(lambda _: "ok", vision=True)), Image.from_bytes(b"pixels")
    pup.map(pd.DataFrame({"signal": [np.arange(2000)], "photo": [picture]}))
    [message] = pup.model.requests[0].messages
    assert "999, 1000, 1001" in message.text and message.images == (picture,)


def test_a_value_that_a_validator_changed_is_kept():
    class Shirt(BaseModel):
        size: Literal["s", "l"]
        loud = field_validator("size")(lambda size: size.upper())

    pup = Pup("Read.", json_response=Shirt, model=ScriptedModel(['{"size": "s"}']))
    assert pup.map(["small"])["size"].tolist() == ["S"]
