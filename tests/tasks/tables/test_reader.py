import csv
import gzip
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from srcg.core.errors import UserError
from srcg.tasks.tables import memory, reader
from srcg.tasks.tables.reader import find_columns, read_table

CLEAN = "größe,city,ok\n1.5,Zürich,1\n,n/a,0\n-1200.25,,1\n"
FRAME = pd.DataFrame({"größe": [1.5, np.nan, -1200.25], "city": ["Zürich", "n/a", None], "ok": [1.0, 0.0, 1.0]})


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, **options):
        (tmp_path / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "in.csv", **options)

    return write_and_read


def create_csv(cells, delimiter=","):
    return f"x{delimiter}y\n" + "".join(f'"{cell}"{delimiter}word\n' for cell in cells)


VARIANTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("größe", '"größe"'),
    "old mac": CLEAN.replace("\n", "\r"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "rule": CLEAN.replace("ok\n", "ok\n---,-,--\n"),
    "title": "Results of 2024\n\n" + CLEAN,
    "padded title": "Results,,\nBy the lab,,\n,,\n" + CLEAN,
    "notes": "Exported:,2024-01-05\n" + CLEAN,
    "index": FRAME.to_csv(),
    "index twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "spaces": CLEAN.replace(",", " , ").replace("city", '"city"'),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "booleans": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308").replace("ö", "o\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": FRAME.astype({"ok": bool, "city": "category"}).set_axis([7, 3, 5]).to_parquet(),
    "parquet of distinct strings": FRAME.astype("str").to_parquet(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_file_variants_equal_the_clean_table(read_content, name):
    assert_frame_equal(read_content(VARIANTS[name]), FRAME, check_exact=True)


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (["1", "n/a", "?", "NaN", "-", "#N/A"], ",", [1] + [np.nan] * 5),
        (["1,234", "1,234,567.5"], ",", [1234, 1234567.5]),
        (["1,234", "0,5"], ",", [1.234, 0.5]),
        (["1,234", "7"], ";", [1.234, 7]),
        (["1.234", "7"], ",", [1.234, 7]),
        (["1 234,5", "\u22122"], ";", [1234.5, -2]),
        (["$1,200.50", "($3)"], ",", [1200.5, -3]),
        (["12.3%", "7 %", ""], ",", [0.123, 0.07, np.nan]),
        (["1.5-", "2"], ",", [-1.5, 2]),
        (["+1E+3", ".5"], ",", [1000, 0.5]),
    ],
)
def test_formatted_numbers_are_parsed(read_content, cells, delimiter, values):
    np.testing.assert_array_equal(read_content(create_csv(cells, delimiter))["x"], values)


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        (["1.5", "2.O", "3"], 3),
        (["12 kg", "14 kg"], 2),
        (["1.5", "2", "<0.5", "<0.5", "<0.5"], 4),
        (["1.5", "2", *["not measured"] * 9], 4),
        (["1", "2"] * 9 + ["l"], 20),
        (["1.5", "2.5", "3,5"], 4),
        (["7", "1,234"], 3),
        (["5%", "5"], 3),
        (["$5", "€5"], 3),
        (["1", "inf"], 3),
        (["1", "1e999"], 3),
        (["1", "#DIV/0!"], 3),
    ],
)
def test_invalid_cell_in_a_number_column_is_refused(read_content, cells, line):
    with pytest.raises(UserError, match=f"in.csv: line {line}, column 'x': '"):
        read_content(create_csv(cells))
    assert read_content(create_csv(cells), text_columns=[" X"])["x"].tolist() == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["4wd", "fwd", "rwd"],
        ["1st", "2nd"],
        ["18-24", "25-34"],
        ["true", "false", "maybe"],
        ["<0", "0<=X<200", ">=200", "no checking"] * 3,
        ["< 10 EUR", "> 90 EUR", "unknown"] * 4,
        ["1Room", "2Room", "Loft"] * 4,
        ["0", "1", "2", "3+"] * 3,
        ["00501", "10001"],
        ["1.2.10", "2.0.11"],
        ["May", "June"],
    ],
)
def test_categories_stay_categories(read_content, cells):
    assert read_content(create_csv(cells))["x"].tolist() == cells


def test_commas_in_names_and_numbers_do_not_split_a_semicolon_table(read_content):
    assert read_content("w, kg;h, cm\n1,5;2,5\n").to_dict("list") == {"w, kg": [1.5], "h, cm": [2.5]}


def test_other_columns_resolve_an_ambiguous_decimal_mark(read_content):
    assert read_content('a,b\n"1,234",0.5\n')["a"][0] == 1234
    assert read_content("a;b\n1.234;0,5\n")["a"][0] == 1234
    assert read_content("a;b\n1.234;0.5\n")["a"][0] == 1.234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1.5,2\n3,4\n", "line 1: the header is missing"),
        ("0.13,0.5,red\n0.2,1.5,blue\n0.6,2.5,red\n", "line 1: the header is missing"),
        (CLEAN + "4,Bern", "line 5: .* this row has 2"),
        (CLEAN + "4,Bern,CH,1\n", "line 5: .* this row has 4"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2: a quote is not closed"),
        (CLEAN + CLEAN, "line 5, column 'größe'"),
        ("a, a\n1,2\n", "2 columns are named 'a'"),
        ("a,,c\n1,2,3\n", "column 2 has values but no name"),
        (b"PK\x03\x04", "workbook"),
        (b"\x00\x01\x81", "not text"),
        (gzip.compress(CLEAN.encode())[:-9], "gzip file is truncated"),
        (FRAME.to_parquet()[:-9], "parquet file is truncated"),
        (pd.DataFrame({"a": [1, np.inf]}).to_parquet(), "row 2, column 'a': 'inf'"),
        (pd.DataFrame({"a": [[1]]}).to_parquet(), "column 'a': .*neither"),
    ],
    ids=range(16),
)
def test_error_names_the_cause(read_content, content, message):
    with pytest.raises(UserError, match=f"in.csv: .*{message}"):
        read_content(content)


def test_the_size_limit_counts_unpacked_bytes(read_content, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="limit"):
        read_content(gzip.compress(CLEAN.encode() * 100))


@pytest.mark.parametrize("content", [CLEAN, FRAME.to_parquet()], ids=["csv", "parquet"])
def test_table_too_large_for_memory_is_refused_with_the_estimate(read_content, monkeypatch, content):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 100)
    with pytest.raises(UserError, match=r"rows of 3 columns need about \S+ GB"):
        read_content(content)


def test_cyrillic_encoding_is_detected(read_content):
    cities = ["Москва", "Казань", "Самара"] * 10
    assert read_content(create_csv(cities).encode("cp1251"))["x"].tolist() == cities


def test_years_are_valid_column_names(read_content):
    assert list(read_content("2019,2020,2021\n0.5,1.5,2\n0.1,3,4\n")) == ["2019", "2020", "2021"]


def test_space_delimiter_is_named_in_the_error(read_content):
    with pytest.raises(UserError, match="delimiter"):
        find_columns(read_content("a  b  y\n0.1  2  3\n"), ["y"], "in.csv")


def test_parquet_types_are_not_parsed_as_text(read_content):
    frame = pd.DataFrame({"weight": [Decimal("1.250")] * 4, "note": ["1,5", "2,5"] * 2})
    table = read_content(frame.set_axis(pd.RangeIndex(1980, 1984, name="year")).to_parquet())
    assert table.iloc[1].to_dict() == {"weight": 1.25, "note": "2,5", "year": 1981}


def test_directory_of_parquet_parts_is_one_table(tmp_path):
    FRAME[:2].to_parquet(tmp_path / "part-0.parquet")
    FRAME[2:].to_parquet(tmp_path / "part-1.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert_frame_equal(read_table(tmp_path), FRAME)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"],
)
def test_date_spellings_are_equivalent(read_content, spelling):
    dates = pd.to_datetime(["2024-01-02", "2023-12-25", None])
    assert read_content(create_csv(dates.strftime(spelling).fillna("NA")))["x"].tolist() == dates.tolist()


@pytest.mark.parametrize(
    ("frequency", "spellings"),
    [
        ("31h", ["%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%d_%H%M%S", "%Y-%m-%d_%H:%M", "%Y-%m-%dT%H", "%Y:%m:%d %H:%M:%S"]),
        ("131h", ["%d/%b/%Y:%H:%M:%S +0000", "%d%b%Y:%H:%M:%S", "%H:%M %d/%m/%Y", "%d.%m.%Y %H.%M"]),
        ("9D", ["%Y年%m月%d日", "%b %d, %y", "%b/%d/%Y", "%Y/%b/%d", "%d.%m.%Y.", "%G-W%V-%u"]),
        ("7D", ["%G-W%V"]),
        ("MS", ["%b-%y", "%Y%m", "%YM%m", "%m-%Y", "%Y-%b", "%Y年%m月"]),
    ],
)
def test_export_formats_are_dates(read_content, frequency, spellings):
    dates = pd.date_range("2024-01-01", periods=6, freq=frequency)
    for spelling in spellings:
        assert read_content(create_csv(dates.strftime(spelling)))["x"].tolist() == dates.tolist(), spelling


def test_quarters_are_dates(read_content):
    expected = pd.to_datetime(["2024-01-01", "2024-04-01", "2023-10-01"]).tolist()
    assert read_content(create_csv(["2024Q1", "2024-Q2", "Q4 2023"]))["x"].tolist() == expected


def test_repeated_codes_with_decimal_points_are_categories(read_content):
    codes = ["250.01", "401.9", "V58.6", "428"] * 3
    assert read_content(create_csv(codes))["x"].tolist() == codes


def test_indian_digit_groups_are_numbers(read_content):
    assert read_content(create_csv(["1,23,456", "12,34,56,789.5"]))["x"].tolist() == [123456, 123456789.5]


def test_time_zones_are_converted_to_utc(read_content):
    cells = ["2024-03-15T14:30:00Z", "2024-03-15 16:30+02:00", "3/15/2024 2:30 PM", "Fri Mar 15 07:30:00 PDT 2024"]
    cells += ["15 March 2024 15:30 GMT+1", "2024-03-15 14:30:00.000", "2024-03-15 15:30 Europe/Berlin"]
    cells += ["2024-03-15 14:30:00 +0000 UTC", "2024-03-15T15:30:00+01:00[Europe/Paris]", "2024-03-16 00:30 AEST"]
    cells += ["Fri Mar 15 2024 15:30:00 GMT+0100 (Central European Standard Time)", "3/15/2024 10:30 America/New_York"]
    assert set(read_content(create_csv(cells))["x"]) == {pd.Timestamp("2024-03-15 14:30")}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3.*ambiguous.*date_order"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "line 4.*not a valid date"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "line 4.*not a valid date"),
        (["2024-01-01", "2024-01-02", "soon"], "line 4.*not a date"),
    ],
)
def test_ambiguous_or_invalid_date_is_refused(read_content, cells, message):
    with pytest.raises(UserError, match=message):
        read_content(create_csv(cells))


def test_columns_are_found_by_name():
    frame = pd.DataFrame(columns=["Fixed Acidity", "T", "t"])
    assert find_columns(frame, [" fixed  acidity", "t"], "in.csv") == ["Fixed Acidity", "t"]
    with pytest.raises(UserError, match=r"in\.csv: no column 'acidity'; did you mean 'Fixed Acidity'"):
        find_columns(frame, ["acidity"], "in.csv")
    with pytest.raises(UserError, match="ambiguous"):
        find_columns(frame, ["t "], "in.csv")


NUMBER = st.floats(-1e38, 1e38)
TEXT = st.text("aé ,;\t|\"'\n", max_size=6).map(lambda middle: f"w{middle}w")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(NUMBER, TEXT, st.none() | NUMBER), max_size=6), st.sampled_from(",;\t"), st.booleans())
def test_every_row_and_value_survives_any_dialect(tmp_path_factory, rows, delimiter, titled):
    rows = [(0.5, "word", 2.25), *rows]
    mark = "," if delimiter == ";" else "."
    text = io.StringIO()
    text.write("A title\r\n" * titled)
    cells = [[str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row] for row in rows]
    csv.writer(text, delimiter=delimiter).writerows([["x", "name", "y"], *cells])
    path = tmp_path_factory.mktemp("dialect") / "in.csv"
    path.write_bytes(text.getvalue().encode())
    assert_frame_equal(read_table(path), pd.DataFrame(rows, columns=["x", "name", "y"]), check_exact=True)
