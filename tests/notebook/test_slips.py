"""What is mended in a small model's code before the user is asked, and what its errors are explained with."""

import pandas as pd
import pytest

from agentnb.notebook.advice import advice
from agentnb.notebook.slips import mend


@pytest.fixture
def namespace():
    columns = {
        "Unit Price": [1.0, 3.0],
        "sold": ["1,200", "30"],
        "cost": ["$5", "$7.50"],
        "mixed": ["$5", "\xa37"],
        "size": ["3 (million)", "3 (billion)"],
        "id": ["9007199254740993", "9007199254740992"],
        "town": ["Hull", "Ely"],
        "sky": ["sun", "fog"],
        "opened": ["2020/01/02", "2021/03/04"],
        "shut": ["01/02/2020", "03/04/2021"],
    }
    return {"pd": pd, "shop": pd.DataFrame(columns)}


def mended(code, namespace):
    prompt = "Is Paris sunny, in wanted.csv or in shop.csv?"
    return mend(code, namespace, prompt, ["shop = pd.read_csv('data/shop.csv')", "pd.read_csv('un_wanted.csv')"])


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("print(np.sqrt(4))", "2.0"),
        ("len(shop)\nshop['Unit Price'].max() * 2\npass", "2 6.0"),
        ("len(shop); len(shop)", "2"),
        ("rows = len(shop)\nThe answer is rows.", "rows: 2"),
        ("print(shop[shop['Unit Price'] > 0].corr(method='pearson').shape)", "(1, 1)"),
        ("shop = pd.read_csv('shop.csv')\nprint(len(shop['town']))", "2"),
        ("df = pd.read_csv(\n    'data.csv')\nprint(len(df['town']))", "2"),
        ("print('\u00e9', shop['unit_price'].mean())", "\u00e9 2.0"),
        ("print(shop['opened'].dt.month.max())", "3"),
        ("shop = shop.dropna()\nprint(shop['cost'].astype(float).sum())", "12.5"),
        ("shop['sold'] = pd.to_numeric(shop['sold'], errors='coerce')\nprint(shop.sold.sum())", "1230"),
        ("shop['sold'] = shop['sold'].astype(int)\nprint(shop['sold'].astype(int)[0])", "1200"),
    ],
)
def test_a_slip_is_mended(namespace, capsys, code, printed):
    exec(mended(code, namespace), namespace)
    assert capsys.readouterr().out.split() == printed.split()


def test_the_nearest_of_the_listed_labels_are_suggested(namespace):
    code = mended("shop[shop['sky'] == 'sunny'], shop[shop['sky'] == 'foggy'], shop[shop['town'] == 'sunk']", namespace)
    with pytest.raises(AssertionError) as caught:
        exec(code, namespace)
    assert advice(caught.value, "", code, namespace) == "Write 'sun' instead of 'sunny', and 'fog' instead of 'foggy'."


def test_a_label_sought_in_the_wrong_column_stops_the_code_and_names_the_right_one(namespace):
    with pytest.raises(AssertionError, match="It is in the column 'town'"):
        exec(mended("shop[shop['sky'].str.contains('Hull', case=False)]", namespace), namespace)
    namespace["shop"]["to"] = ["Ely", "York"]
    code = "print(shop['town'] == 'York')"
    assert mend(code, namespace, "Any from York?", []) == code


def test_the_largest_row_is_printed_and_not_its_number(namespace, capsys):
    exec(mended("print('dearest:', shop['Unit Price'].idxmax())", namespace), namespace)
    assert "Ely" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("code", "wanted"),
    [("shop['sky'] == 'sunny'", "sunny"), ("shop['sky'].str.contains('sunny')", "sunny"), ("shop['sky'] != 'S'", "S")],
)
def test_a_missing_label_stops_the_code_for_as_long_as_it_is_missing(namespace, code, wanted):
    checked = mended(code, namespace)
    with pytest.raises(AssertionError, match=r"There are: \['sun', 'fog'\]"):
        exec(checked, namespace)
    assert "fog" not in checked
    namespace["shop"].loc[0, "sky"] = wanted
    exec(checked, namespace)


@pytest.mark.parametrize(
    "code",
    [
        "df = pd.read_csv('wanted.csv')\ndf['town']",
        "customers = pd.read_csv('customers.csv')\ncustomers['town']",
        "df = pd.read_csv('a.csv')\ndata = pd.read_csv('b.csv')\ndf['town']",
        "df = pd.read_csv('data.csv')\ndf['town'].to_csv('copy.csv')",
        "shop['id'] = shop['id'].astype('int64')",
        "shop['size'].astype(float)",
        "shop['mixed'].astype(float)",
        "pd.to_numeric(shop['sold'], errors='coerce').isna().sum()",
        "shop['Town'] = shop['town'].str.upper()\nprint(shop['Town'])",
        "shop = shop.rename(columns={'town': 'Town'})\nprint(shop['Town'])",
        "shop.insert(0, 'unit_price', 100)\nprint(shop['unit_price'])",
        "def f(shop):\n    return shop['Town']",
        "print(shop['sky'] == 'Paris')",
        "print(shop['town'].isna() | (shop['town'] == ''))",
        "shop.town = shop.town.str.lower(); print(shop['town'] == 'hull')",
        "for name in shop:\n    shop[name] = 'x'\nprint(shop['town'] == 'x')",
        "shop = shop.fillna('Unknown')\nprint(shop['town'] == 'Unknown')",
        "print(shop['shut'].dt.month)",
        "print(np.sqrt(4)",
        "rows = len(shop)\nshop.head(rows",
        "rows = len(shop)\nfor row in rows",
        "print((shop['sky'] == 'Hull') | (shop['town'] == 'Hull'))",
        "shop[['sold', 'Unit Price']].corr()",
        "print(shop['town'].str.contains('hull', case=False))",
    ],
)
def test_code_is_left_alone_where_a_change_could_alter_its_meaning(namespace, code):
    assert mended(code, namespace) == code


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("shop['towns']", "Write 'town' instead"),
        ("shop.sold.dtype, shop['sold'].mean()", "'sold' is text"),
        ("shop[town == 'Ely']", "town is a column"),
        ("shop.groupby('month')", "shop['month'] = pd.to_datetime(shop['opened']).dt.month"),
        ("import no_such_library", "These are installed: pandas"),
    ],
)
def test_an_error_is_explained_without_any_value(namespace, code, hint):
    with pytest.raises(Exception) as caught:
        exec(code, namespace)
    said = advice(caught.value, code, code, namespace)
    assert hint in said and "Hull" not in said and "1,200" not in said


def test_numbers_held_as_objects_stay_in_a_correlation():
    namespace = {"rows": pd.DataFrame({"a": [1, 2, 4], "b": pd.Series([2, 1, 9], dtype=object)})}
    assert mended("print(rows.corr())", namespace) == "print(rows.corr())"
