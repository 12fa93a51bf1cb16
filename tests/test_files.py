"""A file as people save it gives the clean table, or a message that names the cause."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from causal_parity import read
from pyimpl import Data, InputError

FILES = Path(__file__).with_name("files")
CLEAN = pd.DataFrame(
    {
        "y": [1234.5, -0.25, 7.0, 12000.0],
        "d": [1.0, 0.0, 1.0, 0.0],
        "town": ["São Paulo", "Bern", "Bern", "São Paulo"],
    }
)
CSV = "y,d,town\n1234.5,1,São Paulo\n-0.25,0,Bern\n7,1,Bern\n12000,0,São Paulo\n"
NAMES = list(CLEAN)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def assert_clean(frame):
    assert frame[NAMES].to_dict("list") == CLEAN.to_dict("list")


def column(saved, cells, separator=";", **options):
    text = "".join(f"{k}{separator}{cell}\n" for k, cell in enumerate(cells))
    return read(saved(f"k{separator}x\n{text}"), ["x"], **options)["x"]


def each_row(change):
    header, *rows = CSV.splitlines()
    return "\n".join([header, *map(change, rows)])


SEMICOLONS = CSV.replace(",", ";")
SAME = {
    "plain": CSV,
    "semicolons": SEMICOLONS,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",")
    .replace("1234", "1.234")
    .replace("12000", "12.000"),
    "thousands commas": CSV.replace("1234.5", '"1,234.5"').replace("12000", '"12,000"'),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234"),
    "currency": CSV.replace("1234.5", '"$1,234.50"').replace("-0.25", "-$0.25"),
    "typographic minus": CSV.replace("-", "−"),
    "byte-order mark": "\ufeff" + CSV,
    "Windows line ends": CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "title": "Effect of d on y\n\nExported:,2024-01-31\n" + CSV,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "names in capitals": CSV.replace("y,d,town", "Y ,D, Town"),
    "empty rows": CSV.replace("Bern\n7", "Bern\n\n  \n,,\n7") + ",,\n\n",
    "spaces after separators": CSV.replace(",", ", "),
    "separator after every row": CSV.replace("\n", ",\n"),
    "separator after the data rows": each_row(lambda row: row + ","),
    "separator after the header": CSV.replace("town", "town,"),
    "true and false": CSV.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "yes and no": CSV.replace(",1,", ",Yes,", 1).replace(",1,", ",yes,").replace(",0,", ",NO,"),
    "a separate accent": CSV.replace("ã", "a\u0303", 1),
    "an unused column of anything": each_row(lambda row: row + ',"1,2\n?"').replace(
        "town", "town,z"
    ),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_variant_gives_the_clean_table(saved, text):
    assert_clean(read(saved(text), NAMES))


REFUSED = {
    "a word among numbers": (CSV.replace("\n7", "\nabout 7"), "'y', row 4 holds 'about 7'"),
    "units below the header": (CSV.replace("town", "town\nUSD,,"), "row 2 holds 'USD'"),
    "both decimal marks": (SEMICOLONS.replace("-0.25", "-0,25"), "row 3 holds '-0,25'"),
    "two currencies": (CSV.replace("1234", "$1234").replace("\n7", "\n€7"), "row 4 holds '€7'"),
    "a label in capitals": (CSV.replace("Bern", "BERN", 1), "row 3 holds 'BERN' and row 4"),
    "an invisible character": (CSV.replace("Bern", "Bern\u200b", 1), "Spell them alike"),
    "an unquoted decimal comma": (CSV.replace("-0.25", "-0,25"), "Row 3 has 4 cell"),
    "such a comma in every row": (each_row(lambda row: row.replace(",", ",5,", 1)), "Row 2 has 4"),
    "a row cut short": ("Title\n\n" + CSV + "\n \n5,1", "Row 10 has 2 cell"),
    "a stray quote": (CSV.replace("Bern", '"Bern', 1), "Row 3 opens a quote"),
    "totals": (CSV + "5,1,Bern\n6,1,Bern\n13252.25,4,\n", "Row 8 is a row of totals"),
    "a repeated name": (CSV.replace("\n", ",y\n"), "Columns 1 and 4 are both named 'y'"),
    "a misspelt name": (CSV.replace("town", "towns"), "no column 'town'. Did you mean 'towns'"),
    "no rows": ("y,d,town\n\n", "no data below its header"),
    "nothing": ("", "empty"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_a_message_names_the_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text), NAMES)


def test_rows_are_numbered_as_in_a_spreadsheet(saved):
    text = "Title\n\n" + CSV.replace("Bern\n7", "Bern\n\n \n7")
    assert list(read(saved(text), NAMES).index) == [4, 5, 8, 9]


def test_a_row_is_empty_only_if_every_column_is(saved):
    assert read(saved("y,note\n1,\n,lost to follow-up\n2,\n"), ["y"])["y"].isna().sum() == 1


def test_numbers_are_read_exactly(saved):
    values = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    for mark in ".,":
        cells = [repr(value).replace(".", mark) for value in values.tolist()]
        assert (column(saved, cells) == values).all()


def test_three_digits_after_a_mark_are_ambiguous(saved):
    for cell, separator in [("1.234", ";"), ("1,234", "\t"), ('"1,234"', ",")]:
        with pytest.raises(InputError, match=r"row 3 holds '1.234', which may be .* `decimal`"):
            column(saved, ["567", cell], separator)
    assert list(column(saved, ["567", "1.234"], decimal=",")) == [567, 1234]
    assert list(column(saved, ["567", "1.234"], decimal=".")) == [567, 1.234]
    assert list(column(saved, ["567", "1.234"], ",")) == [567, 1.234]
    assert list(column(saved, ["0.567", "1.234"])) == [0.567, 1.234]


@pytest.mark.parametrize(("other", "value"), [("0,5", 1234), ("0.5", 1.234)])
def test_another_column_settles_the_decimal_mark(saved, other, value):
    assert read(saved(f"x;z\n1.234;{other}\n"), ["x", "z"])["x"].item() == value


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize(
    ("row", "added"),
    [
        ("", []),
        (" ; ;", []),
        ("NA;;", [(-1, -1)]),
        (";;lost to follow-up", [(-1, -1)]),
        ("1 234;2.5;a", [(1234, 2.5)]),
        ('7;8;"two\nlines"', [(7, 8)]),
    ],
)
def test_an_odd_row_far_down_is_read_like_one_at_the_top(saved, mark, row, added):
    text = "x;k;note\n" + "0.5;1;a\n" * 1000 + f"{row}\n3;4;b\n\n"
    frame = read(saved(text.replace(".", mark)), ["x", "k"]).fillna(-1)
    assert list(frame.itertuples(index=False)) == [(0.5, 1)] * 1000 + added + [(3, 4)]
    assert frame.index[-1] == 1003


def test_a_stray_quote_far_down_in_an_unused_column_is_found(saved):
    text = "x,note\n" + "0.5,a\n" * 1000 + '1,"b\n2,c\n3,d"\n'
    with pytest.raises(InputError, match="Row 1002 opens a quote"):
        read(saved(text), ["x"])


def test_balanced_codes_are_no_totals(saved):
    assert len(read(saved("a,b\n-1,-1\n-1,1\n1,-1\n1,1\n0,0\n"), ["a", "b"])) == 5


def test_a_bad_cell_far_down_is_found(saved):
    with pytest.raises(InputError, match="row 1002 holds '1,5'"):
        column(saved, ["0.5"] * 1000 + ["1,5"])


@pytest.mark.parametrize(
    "cells",
    [
        ["5%", "7%"],
        ["12 kg", "13 kg"],
        ["USD 5", "USD 6"],
        ["(5)", "(6)"],
        ["0", "1", "?", "x", "y"],
        ["2020-01-31", "2020-02-01"],
        ["31 Jan 2020", "1 Feb 2020"],
    ],
)
def test_numbers_and_dates_become_labels_only_when_declared(saved, cells):
    with pytest.raises(InputError, match=r"In column 'x', row \d holds"):
        column(saved, cells)
    frame = column(saved, cells, categorical=["x"]).to_frame().assign(y=0, d=1)
    assert Data(frame, outcome="y", treatment="d", covariates=["x"]).X.shape[1] == len(cells) - 1


@pytest.mark.parametrize("cells", [["<18", "18-64", "65+"], ["Q1", "Q2"], ["Site 1", "Site 2"]])
def test_bands_and_codes_are_labels(saved, cells):
    assert list(column(saved, cells)) == cells


def test_declared_categories_sort_as_in_r_and_never_merge(saved):
    def names(cells):
        frame = column(saved, cells, categorical=["x"]).to_frame().assign(y=0, d=1)
        return Data(frame, outcome="y", treatment="d", covariates=["x"]).names

    assert names(["10", "9", "2"]) == ("x[9]", "x[10]")
    assert names(["B", "a", "A"]) == ("x[A]", "x[B]")
    assert names([f"9007199254740{k}" for k in (992, 993)]) == ("x[9007199254740993]",)


def test_missing_values(saved):
    assert column(saved, ["1", "", "NA", ".", "#N/A"]).isna().sum() == 4
    assert list(column(saved, ["NA", "EU", "?"], na=["?"]).fillna("")) == ["NA", "EU", ""]
    assert list(column(saved, ["-99.0", "-99", "1"], na=["-99"]).fillna(0)) == [0, 0, 1]


def test_the_encoding_is_the_callers_to_name(saved):
    for encoding in ("cp1252", "utf-16"):
        path = saved(CSV, encoding=encoding)
        with pytest.raises(InputError, match="`encoding`"):
            read(path, NAMES)
        assert_clean(read(path, NAMES, encoding=encoding))


def test_gzip(tmp_path):
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    assert_clean(read(tmp_path / "data.csv.gz", NAMES))


@pytest.mark.parametrize(
    "name",
    [
        "write_csv.csv",
        "write_csv2.csv",
        "write_table.txt",
        "write_table.tsv",
        "tibble.rds",
        "workspace.RData",
    ],
)
def test_what_r_writes(name):
    frame = read(FILES / name, ["y", "age"], all_but=[])
    assert list(frame)[:5] == ["y", "treated", "age", "region", "grade"]
    np.testing.assert_array_equal(frame["y"], [1234.5, -0.25, np.nan, 1e-4, 1e5, *range(7, 14)])
    np.testing.assert_array_equal(frame["age"], [np.nan, *range(31, 42)])
    assert list(frame["treated"]) == [1, 0] * 6
    assert list(frame["region"].astype(object).fillna("")) == ["south", "north", ""] * 4
    if "table" not in name:
        assert list(frame["town"].fillna("")[::4]) == ["São Paulo", 'the "Hague"; NL', ""]


def test_rs_column_types():
    frame = read(FILES / "tibble.rds", ["y"], all_but=[])
    assert list(frame["region"].cat.categories) == ["south", "north", "east"]
    assert frame["grade"].cat.ordered
    assert list(frame["big"]) == list(range(1, 13))
    assert list(frame["scaled"]) == list(np.arange(1, 13) - 6.5)
    assert list(frame["labelled"]) == [1, 2] * 6


@pytest.mark.parametrize("name", ["long_text.rds", "long_text.RData"])
def test_long_columns_of_text_from_r(name):
    frame = read(FILES / name, ["y"], all_but=[])
    assert list(frame["y"]) == list(range(1, 1201))
    for column in ("utf8", "latin1", "named"):
        assert list(frame[column].fillna("?")) == ["São Paulo", "?", "?", "Bern"] * 300


def test_a_workspace_with_two_fitting_tables():
    with pytest.raises(InputError, match="'pilot', 'main'"):
        read(FILES / "workspace.RData", ["y"])
    assert len(read(FILES / "workspace.RData", ["y"], table="pilot")) == 4


@pytest.mark.parametrize("suffix", ["parquet", "feather", "dta", "xlsx"])
def test_binary_formats(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    writer = {"dta": "stata", "xlsx": "excel"}.get(suffix, suffix)
    for frame in (CLEAN, CLEAN.astype(str).rename(columns=str.upper)):
        getattr(frame, f"to_{writer}")(path)
        assert_clean(read(path.rename(path.with_suffix(path.suffix.upper())), NAMES))
    path.write_text(CSV, encoding="utf-8")
    with pytest.raises(InputError, match=f"not a .{suffix} file"):
        read(path, NAMES)


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_other_workbooks(suffix):
    """Each has a title, an empty row and then the table, as xlwt and odfpy write them."""
    frame = read(FILES / f"workbook.{suffix}", NAMES, table="data")
    assert_clean(frame)
    assert list(frame.index) == [4, 5, 6, 7]


def test_a_gap_leaves_a_workbooks_numbers_as_they_are(tmp_path):
    frame = pd.DataFrame({1978: [0.5, None, "NA"], "typed": ["1.234", "7", "8"]})
    frame.to_excel(path := tmp_path / "book.xlsx")
    found = read(path, ["1978", "typed"], decimal=",")
    assert found.fillna(-1).to_dict("list") == {"1978": [0.5, -1, -1], "typed": [1234, 7, 8]}
    with pytest.raises(InputError, match=r"may be 1\.234 or 1234"):
        read(path, ["1978", "typed"])


def test_a_workbook_with_notes_and_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"y": ["earnings in dollars"]}).to_excel(book, sheet_name="Notes")
        pd.DataFrame({"Title": []}).to_excel(book, sheet_name="Data", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    frame = read(tmp_path / "book.xlsx", NAMES)
    assert_clean(frame)
    assert list(frame.index) == [4, 5, 6, 7]


def test_a_workbooks_true_numbers_are_never_read_again_as_text(tmp_path):
    pd.DataFrame({"x": [1.234, "2,5"]}).to_excel(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="row 3 holds '2,5'"):  # rather than 1234 and 2.5
        read(tmp_path / "book.xlsx", ["x"])


def test_statas_value_labels(tmp_path):
    frame = pd.DataFrame({"d": [0, 1, 1], "race": [1, 2, 3], "age": [30, 40, 90]})
    labels = {"d": {0: "A", 1: "B"}, "race": {1: "a", 2: "b", 3: "c"}, "age": {90: "90 or more"}}
    frame.to_stata(tmp_path / "data.dta", value_labels=labels)
    found = read(tmp_path / "data.dta", list(frame))
    assert found.to_dict("list") == frame.to_dict("list")
    assert list(found.select_dtypes("category")) == ["race"]
    assert read(tmp_path / "data.dta", ["d"], numeric=["race"])["race"].dtype.kind == "i"


def test_a_factor_of_identifiers_or_misread_numbers_is_no_category(tmp_path):
    k = np.arange(200)
    frame = pd.DataFrame({"id": [f"P{x}" for x in k], "state": k % 50, "wage": k % 50 / 4})
    frame = frame.astype(str).replace("0.25", "?").astype("category").assign(y=k, d=k % 2)
    frame.to_parquet(path := tmp_path / "data.parquet")
    assert read(path, ["state"])["state"].dtype == "category"
    with pytest.raises(InputError, match=r"'wage', row 2 holds '\?'"):
        read(path, ["wage"])
    with pytest.raises(InputError, match="'id' looks like an identifier"):
        Data(read(path, ["y", "d", "id"]), outcome="y", treatment="d", covariates=["id"])


@pytest.mark.parametrize(("module", "name"), [("rdata", "a.rds"), ("python_calamine", "a.xlsx")])
def test_a_missing_library_names_its_extra(saved, monkeypatch, module, name):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"causal-parity\[files\]"):
        read(saved("", name), NAMES)
