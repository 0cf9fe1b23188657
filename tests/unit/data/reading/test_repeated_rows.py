"""Repeated headers and short summary rows are not data."""

import polars as pl
import pytest
from workbooks import write_xlsx

from netlet.data.reading import Pieces
from netlet.errors import InputError

HEADER = "shop,units,price\n"
ROWS = [(f"s{index % 3}", index * 7 % 11, index * 5 % 13 + 0.5) for index in range(300)]


def format_rows(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("export_row_count", [2, 100])
@pytest.mark.parametrize("header", [HEADER, f"\ufeff{HEADER}", '\ufeff"shop","units","price"\n'])
def test_repeated_header_is_dropped(read_content, logged_messages, tmp_path, header, export_row_count):
    starts = range(0, len(ROWS), export_row_count)
    text = "".join(header + format_rows(ROWS[start : start + export_row_count]) for start in starts)
    assert read_content(text).rows() == ROWS
    assert logged_messages == ["dropped the rows that repeat the header"]
    assert pl.concat(Pieces(tmp_path / "table.csv", 20_000)).rows() == ROWS


def test_repeated_header_is_dropped_from_a_workbook(read_content):
    names = ["shop", "units", "price"]
    assert read_content(write_xlsx([names, *ROWS[:20], names, *ROWS[20:40]])).rows() == ROWS[:40]


def test_row_that_equals_only_some_names_is_kept(read_content):
    frame = read_content("shop,city\nnorth,Oslo\nshop,Bern\nsouth,city\n", header_rows=1)
    assert frame["shop"].to_list() == ["north", "shop", "south"]


@pytest.mark.parametrize(
    "footer", ["Total,1500\n", "Total,1500\nAverage,5,6.5\n", "Sum,1500\n\nSource: ERP\n"]
)
def test_short_summary_row_is_skipped(read_content, logged_messages, footer):
    assert read_content(HEADER + format_rows(ROWS) + footer).rows() == ROWS
    assert logged_messages[0].startswith("skipped the summary rows from line 302")


@pytest.mark.parametrize(
    ("first_row", "footer"), [("", "s1,15\n"), ("", "Total,15\ns1,2,3.5\n"), ("Total,1,2.5\n", "Total,15\n")]
)
def test_short_row_that_may_be_data_is_rejected(read_content, first_row, footer):
    with pytest.raises(InputError, match="has 2 field"):
        read_content(HEADER + first_row + format_rows(ROWS) + footer)
