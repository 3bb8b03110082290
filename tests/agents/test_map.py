"""A pup over a table."""

import datetime
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Literal

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pydantic import BaseModel

from agentnb import ModelError, Pup, PupError, Reply, ScriptedModel, ToolCall, ToolDef, Usage
from tests.support.helpers import KEY, all_bytes, wait_until
from tests.support.server import Raw, Says


class Order(BaseModel):
    count: int
    price: float | None
    paid: bool
    size: Literal["small", "large"]
    day: datetime.date
    items: list[str]
    status: str


def asked(body):
    return body["messages"][-1]["content"]


def doubled(body):
    return json.dumps({"value": 2 * int(asked(body))})


def numbers(count):
    return pd.Series(range(count))


def test_columns_types_statuses_and_the_index(capsys):
    order = {
        "count": 2,
        "price": None,
        "paid": True,
        "size": "small",
        "day": "2027-01-02",
        "items": ["tea"],
        "status": "sent",
    }
    replies = {"good": json.dumps(order), "vague": "BAIL: no order", "broken": ModelError("down")}
    pup = Pup("Read.", json_response=Order, model=ScriptedModel(lambda request: replies[request.messages[-1].text]))
    result = pup.map(pd.Series(["good", None, "vague", "good", "broken", " "], index=list("aabbcc")))
    assert result.index.tolist() == list("aabbcc") and len(pup.model.requests) == 3
    assert result.pup_status.tolist() == ["ok", "skipped", "bailed", "ok", "failed", "skipped"]
    assert result.pup_error.fillna("").tolist()[:5] == ["", "The input is missing.", "no order", "", "down"]
    assert [dtype.name.partition("[")[0] for dtype in result.dtypes[:7]] == [
        "Int64",
        "Float64",
        "boolean",
        "category",
        "datetime64",
        "object",
        "string",
    ]
    assert result.iloc[3, [0, 2, 3, 5, 6]].tolist() == [2, True, "small", ["tea"], "sent"] and result.iloc[
        [1, 2, 4], :7
    ].isna().all(axis=None)
    assert capsys.readouterr().out == "6 rows: 2 ok, 1 bailed, 1 failed, 2 skipped\n"
    replies["broken"] = replies["good"]
    assert (
        pup.map(["good", "vague", "broken"]).pup_status.tolist() == ["ok", "bailed", "ok"]
        and len(pup.model.requests) == 4
    )


def test_a_frames_rows_go_with_their_column_names():
    pup = Pup("Echo.", model=ScriptedModel(lambda request: request.messages[-1].text))
    result = pup.map(pd.DataFrame({"name": ["Rex", None, None], "legs": [4, 2, None]}))
    assert result.value.tolist() == ["name: Rex\nlegs: 4", "legs: 2", pd.NA]
    assert list(pup.map([])) == ["value", "status", "error"]


def test_a_row_that_failed_its_schema_is_asked_from_the_start():
    pup = Pup("Count.", json_response=int, model=ScriptedModel(["x", "y", "z", "4"]))
    assert [pup.map(["a"]).status.item() for _ in range(2)] == ["failed", "ok"] and len(
        pup.model.requests[-1].messages
    ) == 1


def test_sampling_merges_no_rows_and_gives_new_samples_each_time():
    pup = Pup("Roll.", json_response=int, temperature=1, model=ScriptedModel(map(str, range(9))))
    assert [pup.map(["roll"] * 2, 1).value.tolist() for _ in range(2)] == [[0, 1], [2, 3]]


def test_concurrency_is_bounded_and_falls_when_the_server_limits_the_rate(model):
    lock, active, peaks = threading.Lock(), [0], []

    def reply(body):
        with lock:
            active[0] += 1
            peaks.append(crowd := active[0])
        time.sleep(0.02)
        with lock:
            active[0] -= 1
        return Raw({"error": "slow down"}, 429, headers={"retry-after": "0.15"}) if crowd > 3 else doubled(body)

    model.script = reply
    assert Pup("Double.", json_response=int).map(numbers(150), concurrency=12).value.tolist() == list(range(0, 300, 2))
    assert 3 < max(peaks) <= 12 and max(peaks[-40:]) <= 6


@pytest.mark.parametrize(
    ("failure", "cause", "most"),
    [(Raw({}, 401), "API key", 8), (Raw({}, 404), "model's name", 8), (Raw({"error": "no"}, 400), "rows in a row", 28)],
)
def test_a_hopeless_batch_stops(model, failure, cause, most):
    model.script = lambda body: doubled(body) if int(asked(body)) < 10 else failure
    pup = Pup("Double.", json_response=int)
    with pytest.raises(PupError, match=cause):
        pup.map(numbers(500))
    assert (
        len(model.requests) <= 10 + 2 * most
        and len(pup.last_map) == 500
        and 3 <= (pup.last_map.status == "ok").sum() <= 10
    )


def test_one_forbidden_row_fails_alone_but_a_forbidden_key_stops_the_batch(model):
    model.script = lambda body: Raw({}, 403) if asked(body) == "3" else doubled(body)
    pup = Pup("Double.", json_response=int)
    for _ in range(2):
        assert pup.map(numbers(6), concurrency=1).status.tolist() == ["ok"] * 3 + ["failed"] + ["ok"] * 2
    model.script = lambda body: Raw({}, 403)
    with pytest.raises(PupError, match="may not use"):
        Pup("Triple.", json_response=int).map(numbers(6))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("temperature", [0, 1])
def test_after_ctrl_c_or_death_no_finished_row_is_paid_for_twice(model, how, temperature):
    model.script = lambda body: doubled(body) if int(asked(body)) < 20 else Says(hang=True)
    code = f"import agentnb; agentnb.Pup('Double.', json_response=int, temperature={temperature}).map(range(40), 4)"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(model.requests) == 24, 60)
        process.send_signal(how)
        process.wait(20)
    model.script, model.requests = doubled, []
    result = Pup("Double.", json_response=int, temperature=temperature).map(range(40))
    assert result.value.tolist() == list(range(0, 80, 2)) and sorted(
        int(asked(body)) for body in model.requests
    ) == list(range(20, 40))


@pytest.fixture
def hosted():
    model = ScriptedModel(lambda _: Reply("1", usage=Usage(90, 10, cost=0.01)))
    model.host = "api.example.org"
    return Pup("Count.", json_response=int, model=model)


def test_a_large_hosted_batch_asks_first_and_only_about_new_rows(hosted, answers):
    answers += ["n", "y"]
    with pytest.raises(PupError, match="max_tokens="):
        hosted.map(numbers(201))
    assert hosted.model.requests == [] and "201 new rows" in answers.asked[0] and "unknown cost" in answers.asked[0]
    hosted.map(numbers(201))
    hosted.map(numbers(400))
    assert len(answers.asked) == 2


def test_a_limit_answers_for_the_user_and_is_held(hosted):
    with pytest.raises(PupError, match="price of scripted is unknown"):
        hosted.map(numbers(300), max_cost=1)
    with pytest.raises(PupError, match="would pass the limit"):
        hosted.map(numbers(300), max_tokens=1050)
    assert 8 <= len(hosted.model.requests) == (hosted.last_map.status == "ok").sum() <= 10
    hosted.model.cost, hosted.model.requests = lambda usage: 0.001, []
    with pytest.raises(PupError, match="would pass the limit"):
        hosted.map(numbers(300), max_cost=0.055)
    assert len(hosted.model.requests) == 5


def test_approval_is_settled_once_before_any_row(answers):
    model = ScriptedModel(lambda request: "Sent." if request.messages[-1].role == "tool" else ToolCall("send"))
    sent = []
    pup = Pup("Send.", model=model, tools=[ToolDef("send", "", {}, lambda: sent.append(1), requires_confirmation=True)])
    answers += ["n", "y"]
    with pytest.raises(PupError, match="needs approval"):
        pup.map(numbers(5))
    assert model.requests == [] and set(pup.map(numbers(5)).status) == {"ok"} and len(sent) == 5


@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, lambda size: ProcessPoolExecutor(size, multiprocessing.get_context("spawn"))]
)
def test_any_executor_gives_the_same_frame_and_fills_the_tape(model, pool):
    model.script = doubled
    pup = Pup("Double.", json_response=int)
    with pool(2) as executor:
        result = pup.map(numbers(20), executor=executor)
    assert_frame_equal(result, pup.map(numbers(20)))
    assert result.value.sum() == 380 and len(model.requests) == 20


def test_dask_gives_the_same_frame_though_a_worker_is_killed_and_shows_no_key(model, home, capfd):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    model.script = doubled
    pup = Pup("Double.", json_response=int, api_key=KEY)
    expected = Pup("Double.", json_response=int, tape="off").map(numbers(60))
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one_on_the_way(body):
            if asked(body) == "30" and victims:
                os.kill(victims.pop(), signal.SIGKILL)
            return doubled(body)

        model.script = kill_one_on_the_way
        assert_frame_equal(pup.map(numbers(60), executor=client), expected)
        assert not victims and KEY in model.headers[-1]["authorization"]
        parts = dd.from_pandas(numbers(60), npartitions=3).map_partitions(pup.map, meta=expected.iloc[:0])
        assert_frame_equal(pd.DataFrame(parts.compute()), pd.DataFrame(expected))
        seen = repr(
            [cluster.scheduler.transition_log, client.get_scheduler_logs(), client.get_worker_logs(), parts.dask, pup]
        )
    assert "RowJob" in seen and KEY not in seen + "".join(capfd.readouterr()) and KEY.encode() not in all_bytes(home)
