"""What undo puts back, and what it leaves."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from agentnb.notebook.undo import Snapshot


class Model:
    def fit(self):
        self.weights = [1]


def undone(setup, agent, user=""):
    namespace = {"pd": pd, "pl": pl, "np": np, "Model": Model}
    exec(setup, namespace)
    snapshot = Snapshot(namespace)
    snapshot.before(agent)
    exec(agent, namespace)
    snapshot.after(agent)
    exec(user, namespace)
    return " ".join(snapshot.restore()), namespace


@pytest.mark.parametrize(
    ("setup", "agent", "holds"),
    [
        ("a = pd.DataFrame({'n': [1]}); x = {'a': a}", "x['a']['n'] = 9", "x['a'] is a and a.n[0] == 1"),
        ("inner = [1]; x = [inner]", "x.append(3); x[0].clear()", "x == [[1]] and x[0] is inner"),
        ("x = {'f': lambda: 1, 'b': 2}", "x['c'] = x.pop('f')", "list(x) == ['f', 'b']"),
        ("x = [1]; x.append(x)", "x[0] = 2", "x[0] == 1 and x[1] is x"),
        ("x = ({1}, bytearray(b'a'))", "x[0].add(2); x[1].clear()", "x == ({1}, b'a')"),
        ("x = pd.DataFrame({'tags': [[1]]})", "x.tags[0].append(2)", "x.tags[0] == [1]"),
        (
            "x = pd.DataFrame({'n': [1]})",
            "x.columns.name = 'k'; x.attrs['a'] = 1",
            "not x.columns.name and not x.attrs",
        ),
        ("x = y = pl.DataFrame({'n': [1]})", "x.replace_column(0, x['n'].cast(float))", "y['n'].dtype == pl.Int64"),
        ("x = np.ma.array([1, 2])", "x[0] = 9", "x.tolist() == [1, 2]"),
        ("x = np.ma.array([1, 2])", "x[0] = np.ma.masked", "x.tolist() == [1, 2]"),
        ("x = 1", "try:\n    1 / 0\nexcept Exception as x:\n    pass", "x == 1"),
    ],
)
def test_a_change_is_put_back_in_place(setup, agent, holds):
    said, namespace = undone(setup, agent)
    assert said == "Restored: x." and eval(holds, namespace)


@pytest.mark.parametrize(
    ("setup", "agent", "user", "said", "holds"),
    [
        ("", "x = Model()", "x.fit()", "you changed them since: x", "x.weights"),
        ("", "x = [[]]", "x[0].append(1)", "you changed them since: x", "x == [[1]]"),
        ("x = Model()", "x.fit(); x = 1", "", "could not be copied: x", "x.weights"),
        ("x = kept = [1]", "x = x + [2]", "kept.append(3)", "Restored: x", "x == [1, 3]"),
    ],
)
def test_what_is_not_put_back_is_named_and_the_users_work_stays(setup, agent, user, said, holds):
    lines, namespace = undone(setup, agent, user)
    assert said in lines and eval(holds, namespace)
