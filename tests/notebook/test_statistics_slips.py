"""What is mended in a small model's statistics."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from agentnb.notebook.slips import mend

BELL = stats.norm.ppf(np.linspace(0.01, 0.99, 60)) * 3 + 50
ROWS = {"bell": BELL, "tail": [*np.exp(BELL[1:] - 50), None], "gappy": [None, *BELL[1:] * 2]}


@pytest.fixture
def printed(capsys):
    def run(code, prompt="Is it normal?"):
        namespace = {"rows": pd.DataFrame(ROWS)}
        exec(mend(code, namespace, prompt, []), namespace)
        return capsys.readouterr().out.splitlines()

    return run


def test_missing_values_do_not_turn_a_test_into_nan(printed):
    assert printed("print(round(stats.pearsonr(rows['bell'], rows['gappy'])[0], 3))") == ["1.0"]
    assert printed("print(skew(rows[rows.bell > 0]['tail'], bias=True) > 2)") == ["True"]


@pytest.mark.parametrize(("column", "verdict"), [("bell", "looks normal"), ("tail", "is not normal")])
@pytest.mark.parametrize(
    "code",
    [
        "statistic, p = shapiro(rows[COLUMN])",
        "p, statistic = stats.normaltest(rows[COLUMN])",
        "p = shapiro(rows[COLUMN])[0]",
        "p = rows[COLUMN].apply(lambda x: shapiro(x)[1]).mean()",
        "p = stats.kstwobign(rows[COLUMN]).pvalue",
        "def test(x):\n    if shapiro(x.dropna()).pvalue < 0.05:\n        return 0\n    return 1\np = "
        "test(rows[COLUMN])",
    ],
)
def test_a_test_of_normality_gives_its_p_value_and_says_what_that_means(printed, code, column, verdict):
    said = printed(code.replace("COLUMN", repr(column)) + "\nprint(p > 0.05, p <= 1)")
    assert said == [f"At the 0.05 level, the sample {verdict}", f"{column == 'bell'} True"]


def test_the_verdict_is_at_the_users_level_and_is_left_out_where_it_could_be_taken_for_another(printed):
    assert printed("shapiro(rows['bell'])", "Normal, with alpha 0.01?")[0].startswith("At the 0.01 level")
    assert printed("shapiro(rows['bell'])", "Drop those below 0.1. Normal at the 2.5% level?")[0].startswith(
        "At the 0.025"
    )
    assert printed("for name in rows:\n    shapiro(rows[name])") == []
    assert printed("shapiro(rows['bell']), shapiro(rows['tail'])") == []


@pytest.mark.parametrize(
    ("prompt", "ddof"),
    [
        ("The population standard deviation of bell", 0),
        ("The standard deviation of the population", 1),
        ("The sample and population standard deviation of bell", 1),
    ],
)
def test_the_populations_spread_is_used_only_when_it_alone_is_asked_for(printed, prompt, ddof):
    assert float(*printed("print(rows['bell'].std())", prompt)) == pytest.approx(BELL.std(ddof=ddof))


@pytest.mark.parametrize(
    "code",
    [
        "r_p = stats.pearsonr(rows['bell'], rows['bell'])[0]",
        "p, pv = stats.pearsonr(rows['bell'], rows['bell'])",
        "spread = rows['bell'].var() * (60 - 1) / 60",
        "print(rows['bell'].std(), rows['bell'].std(ddof=0))",
        "p = stats.shapiro(rows['q'])[1] if 'q' in rows else None",
        "stats.shapiro(rows['bell'].sample(10))",
    ],
)
def test_right_statistics_are_left_alone(code):
    assert mend(code, {"rows": pd.DataFrame(ROWS), "stats": stats}, "The population variance of bell", []) == code
