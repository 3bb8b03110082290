"""What is mended in a small model's code before the user is asked, and what its errors are explained with."""

import pandas as pd
import pytest

from agentnb.notebook.advice import advice
from agentnb.notebook.slips import mend


@pytest.fixture
def namespace():
    columns = {"Unit Price": [1.0, 3.0], "sold": ["1,200", "30"], "size": ["3 kg", "3 oz"], "town": ["Hull", "Ely"]}
    columns |= {"sky": ["sun", "Niger"], "opened": ["2020/01/02", "2021/03/04"], "shut": ["01/02/2020", "03/04/2021"]}
    return {"pd": pd, "shop": pd.DataFrame(columns)}


def mended(code, namespace):
    return mend(code, namespace, "Is Nigeria in wanted.csv, or in shop.csv?", ["shop = pd.read_csv('data/shop.csv')"])


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("print(np.sqrt(4))", "2.0"),
        ("len(shop)\nshop['Unit Price'].max() * 2\npass", "2 6.0"),
        ("shop = pd.read_csv('shop.csv')\nprint(len(shop))", "2"),
        ("df = pd.read_csv(\n    'data.csv')\nprint(len(df))", "2"),
        ("print('\u00e9', len(shop[shop['sky'] == 'Sunny']), len(shop[shop['town'] != 'hull']))", "\u00e9 1 1"),
        ("print(shop['sky'].str.contains('sunny').sum())", "1"),
        ("print(shop['opened'].dt.month.max())", "3"),
        ("len(shop); len(shop)", "2"),
        ("print(shop['unit_price'].mean())", "2.0"),
        ("shop['sold'] = pd.to_numeric(shop['sold'], errors='coerce')\nprint(shop.sold.sum())", "1230.0"),
        (
            "shop['sold'] = shop['sold'].astype(int)\nshop['sold'] = shop['sold'].astype(int)\nprint(shop.sold[0])",
            "1200",
        ),
    ],
)
def test_a_slip_is_mended(namespace, capsys, code, printed):
    exec(mended(code, namespace), namespace)
    assert capsys.readouterr().out.split() == printed.split()


def test_the_largest_row_is_printed_and_not_its_number(namespace, capsys):
    exec(mended("print('dearest:', shop['Unit Price'].idxmax())", namespace), namespace)
    assert "Ely" in capsys.readouterr().out


@pytest.mark.parametrize(
    "code",
    [
        "df = pd.read_csv('wanted.csv')",
        "shop['size'] = shop['size'].astype(float)",
        "shop['Town'] = shop['town'].str.upper()\nprint(shop['Town'])",
        "shop = shop.rename(columns={'town': 'Town'})\nprint(shop['Town'])",
        "df = pd.read_csv('data.csv')\ndf.to_csv('copy.csv')",
        "print(shop['sky'] == 'Nigeria')",
        "print(shop['town'].isna() | (shop['town'] == ''))",
        "print(shop['shut'].dt.month)",
        "shop['town'] = shop['town'].str.lower()\nprint(shop['town'] == 'hull')",
        "print(np.sqrt(4)",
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
