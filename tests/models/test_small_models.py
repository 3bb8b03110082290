"""A model without native tool calls: it writes Python, and the engine sees calls."""

from itertools import pairwise

import pytest

from agentnb import AgentSession, ScriptedModel


@pytest.fixture
def booked():
    return []


@pytest.fixture
def chat(booked):
    def book(town: str, seats: int = 1) -> str:
        """Book a train."""
        booked.append((town, seats))
        return "booked"

    def run(prompt, *replies):
        run.model = ScriptedModel(replies, tools=False, schema=True)
        return AgentSession(model=run.model, tools=[book]).chat(prompt)

    return run


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('```python\nbook(town="Ely", seats=2)\nbook("Hull")\n```', [("Ely", 2), ("Hull", 1)]),
        ("```python\nwhere = 'Ely'\nticket = book(where, seats=2)\n```", [("Ely", 2)]),
        ('book("Ely")\nbook("Ely", seats=2)', [("Ely", 2)]),
    ],
    ids=["two calls", "through a variable", "a draft and its correction"],
)
def test_written_calls_run(chat, booked, written, expected):
    assert chat("Two seats to Ely, and one to Hull", written, "Done.") == "Done."
    assert booked == expected and not chat.model.requests[0].tools


def test_written_code_is_never_evaluated_and_is_asked_for_again_under_a_constraint(chat, booked, folder):
    chat("To Ely", "book(open('made', 'w').name)", '[{"name": "book", "arguments": {"town": "Ely"}}]', "Done.")
    assert booked == [("Ely", 1)] and not (folder / "made").exists()
    assert chat.model.requests[1].schema["maxItems"] == 1


def test_a_value_that_nobody_gave_is_questioned_once(chat, booked):
    assert chat("Book me a train", 'book("Paris")', "Where to?") == "Where to?" and booked == []
    assert "gives no town" in chat.model.requests[1].messages[-1].text
    chat("Book me a train to the French capital", 'book("Paris")', 'book("Paris")', "Done.")
    assert booked == [("Paris", 1)]


@pytest.mark.parametrize(
    ("written", "ran"),
    [
        ('mix(["rye", "salt", "yeast"], 2.5e-3)', 1),
        ('mix(["rye", "milk", "eggs"], 2.5e-3)', 0),
        ('mix(["rye"], 2.5e-3, oven="B")', 1),
        ('mix(["rye"], 2.5e-3, oven="Y")', 0),
        ('mix(["rye"], 2.5e-3)\nmix(["salt"], 2.5e-3)\nmix(["rye"], 2.5e-3, slowly=True)', 2),
        ('mix(["rye"], 2.5e-3)\norder(crates=47)', 1),
    ],
    ids=["a list mostly given", "mostly made up", "a letter given", "made up", "a draft", "an afterthought"],
)
def test_only_calls_that_rest_on_the_request_run(written, ran):
    def mix(parts: list[str], tonnes: float, oven: str = "", slowly: bool = False) -> None:
        calls.append(parts)

    def order(crates: int) -> None:
        calls.append(crates)

    calls, model = [], ScriptedModel([written, "Done."], tools=False)
    AgentSession(model=model, tools=[mix, order]).chat("Slowly mix 2.5 x 10^-3 tonnes of rye and salt for oven B")
    assert len(calls) == ran and 47 not in calls


@pytest.fixture
def small(model, kernels):
    model.be_ollama(["completion"])
    return kernels("import pandas as pd\nshop = pd.DataFrame({'price': [1, 3]})")


def block(code):
    return f"```python\n{code}\n```"


def test_code_that_has_just_worked_is_not_run_again(small, model):
    model.will(block("shop['price'] *= 2"), block("shop['price'] *= 2"), "Doubled.")
    assert "changed shop" in small.must("%%agent --yes\nDouble the prices").text
    assert small.value("shop.price.tolist()") == [2, 6]


def test_code_that_has_failed_twice_is_hidden_from_the_model(small, model):
    model.will(block("first_mistake"), block("second_mistake"), block("len(shop)"), "Two.")
    small.must("%%agent --yes\nHow many?")
    assert "first_mistake" in str(model.requests[1]) and "mistake" not in str(model.requests[2])


def test_a_follow_up_names_the_table_again_but_not_the_models_leftovers(small, model):
    model.will(block("scratch = shop.head(1)\nlen(scratch)"), "One.", "Fine.")
    small.must("%%agent --yes\nHow many?")
    small.must("%%agent\nVariables: which matter?\n\nSay why.")
    assert model.last_said().startswith("Variables:\nshop: DataFrame") and "scratch" not in model.last_said()
    assert model.last_said().endswith("Variables: which matter?\n\nSay why.")


def test_a_loaded_table_does_not_stand_in_for_a_missing_file_that_the_user_names(small, model):
    model.will(block("costs = pd.read_csv('costs.csv')\nprint(len(costs))"), "There is no such file.")
    small.must("%%agent --yes\nHow many rows has costs.csv?")
    assert "FileNotFoundError" in model.last_said()


@pytest.mark.parametrize("capabilities", [["completion"], ["completion", "tools"]])
def test_a_typed_answer_keeps_the_start_of_the_request(model, kernels, capabilities):
    model.be_ollama(capabilities)
    kernel = kernels()
    model.will("Hello.", "It is two.", '{"value": 2}', "Bye.")
    for cell in ("%%agent\nHi", "%%agent --schema int --out run\nOne and one?", "%%agent\nBye"):
        kernel.must(cell)
    sent = [request["messages"] for request in model.requests]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent)) and kernel.value("run.value") == 2
    assert ("schema" in sent[1][-1]["content"]) == ("tools" in capabilities)


def test_a_guessed_label_stops_the_code_and_the_real_ones_are_told_only_once_it_is_approved(small, model):
    small.must("shop['size'] = ['small', 'large']")
    guess = block("shop = shop[shop['size'] == 'S']")
    model.will(guess, "Very well.", guess, block("len(shop[shop['size'] == 'small'])"), "One.")
    small.must("%%agent\nKeep the little ones", answers=["no"])
    assert "large" not in model.text_sent()
    small.must("%%agent --yes\nCount the little ones")
    assert "There are: ['small', 'large']" in model.last_said(-2) and "assert" not in model.text_sent()
    assert small.value("len(shop)") == 2


def test_a_parameters_own_name_is_no_value(chat, booked):
    assert chat("Book me a train", 'book(town="town")', "Where to?") == "Where to?" and booked == []


def test_code_that_fails_in_a_new_way_stays_in_view(small, model):
    model.will(block("first_mistake"), block("1 / 0"), block("len(shop)"), "Two.")
    small.must("%%agent --yes\nHow many?")
    assert "first_mistake" in str(model.requests[2])


@pytest.mark.parametrize(
    ("prompt", "code", "replies", "ending"),
    [
        ('Dear? Answer "yes" or "no".', "1", ["It is cheap.", '"no"'], ' The answer is "no".'),
        (
            "Say 'dear' if so, and 'not dear' if not.",
            "1",
            ["It isn't dear.", '"not dear"'],
            ' The answer is "not dear".',
        ),
        ('Dear? Answer "yes" or "no".', "1", ["It is cheap.", "Perhaps."], ""),
        ('Dear? Answer "yes" or "no".', "1", ["No, it is cheap."], ""),
        ('How many are "red" or "blue"?', "1", ["One."], ""),
        ('Report whether "age" or "fare" has gaps.', "0", ["Neither has."], ""),
        ("Recode with: " + "'c' if k=0, " * 40, "0", ["Done."], ""),
        ('Your answer should count those that are "red" or "blue".', "int((shop.price == 'red').sum())", ["Zero."], ""),
    ],
)
def test_an_answer_ends_in_one_of_the_words_that_the_user_offered(small, model, prompt, code, replies, ending):
    model.will(block(code), *replies)
    small.must(f"%%agent --yes --out run\n{prompt}")
    assert small.value("run.text") == replies[0] + ending and len(model.requests) == 1 + len(replies)
    assert ("enum" in model.requests[-1].get("format", {})) == (len(replies) == 2)


def test_a_figure_that_is_cut_short_is_rounded_but_a_bound_is_not(small, model):
    model.will(block("print(38.785047, 0.0581, 7.129, 4.567)"), "38.78%, not 0.05, over 7.12, 4.57 and 9.99.")
    small.must("%%agent --yes --out run\nWhat share?")
    assert small.value("run.text") == "38.79%, not 0.05, over 7.12, 4.57 and 9.99."
    model.will(block("print(0.125, 12.57, 25, 25.07)"), "12.5% of 25.0")
    small.must("%%agent --yes --out run\nAnd the rate?")
    assert small.value("run.text") == "12.5% of 25.0"


@pytest.mark.parametrize(
    ("wish", "expected"),
    [
        ("Give r to two decimal places, and the p-value to 4 decimals.", "r is -0.26 and p is 0.2909, not below 0.29"),
        ("Round to three decimal places.", "r is -0.256 and p is 0.291, not below 0.29"),
        ("Give the slope to one decimal and the rest to six decimals.", "r is -0.26 and p is 0.29, not below 0.29"),
        ("Round to one decimal place.", "r is -0.26 and p is 0.29, not below 0.29"),
    ],
)
def test_a_figure_gets_back_the_decimal_places_that_were_asked_for(small, model, wish, expected):
    model.will(block("print('r:', -0.255996, 'p_value:', 0.290906)"), "r is -0.26 and p is 0.29, not below 0.29")
    small.must(f"%%agent --yes --out run\nAre they related? {wish}")
    assert small.value("run.text") == expected


def test_code_that_ignores_the_year_asked_about_is_written_again_before_it_runs(small, model):
    model.will(block("total = 1"), block("total = 2014"), "Done.", block("print(2015)"), "Done.")
    assert "total = 1" not in small.must("%%agent --yes\nThe total in 2014?").text and small.value("total") == 2014
    small.must("%%agent --yes\nAnd in 2015?")
    assert len(model.requests) == 5


def test_the_model_does_not_see_a_columns_correlation_with_itself_but_the_user_does(small, model):
    small.must("homes = pd.DataFrame({'price': [1, 2, 4], 'net price': [2, 4, 8], 'age': [3, 2, 2]})")
    model.will(block("print(homes.corr()['price'].round(2))"), "Net price.")
    cell = small.must("%%agent --yes\nWhat goes with price?")
    assert model.last_said().split("\n")[1:3] == ["net price    1.00", "age         -0.76"]
    assert "price        1.00" in cell.text


def test_the_model_is_told_the_highest_and_lowest_of_a_printed_series(small, model):
    small.must(
        "wind = pd.Series([9.5, 10.25, -1, 3, 4], pd.Index(['Ely', 'St Ives', 'Hull', 'York', 'Rye'], name='town'))"
    )
    model.will(block("print(wind)"), "St Ives.", block("print(wind.describe())"), "Mild.")
    small.must("%%agent --yes\nWhich is windiest?")
    assert "highest is town St Ives, with 10.25.\nThe lowest is town Hull, with -1.00" in model.last_said()
    small.must("%%agent --yes\nSum it up.")
    assert "highest" not in model.last_said()
