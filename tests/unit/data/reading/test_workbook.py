"""A workbook's cells keep their types."""

from datetime import date, datetime

import pytest
from workbooks import (
    format_ods_cell,
    format_ods_row,
    write_ods,
    write_raw_xlsx,
    write_xls,
    write_xlsb,
    write_xlsx,
)

from netlet.errors import InputError


@pytest.mark.parametrize("options", [{}, {"decimal": "comma"}, {"types": {"a": "number"}}])
def test_numeric_cells_are_not_parsed_again_beside_a_decimal_comma(read_content, options):
    data = write_xlsx([["a", "b"], [1.125, 1], [2.375, 2], ["10,5", 3]])
    assert read_content(data, **options)["a"].to_list() == [1.125, 2.375, 10.5]


def test_formatted_numbers_have_their_stored_values(read_content):
    rows = [
        ["share", "time", "shift_end", "duration", "key", "tiny"],
        [(0.125, "0%"), (0.0625, "h:mm"), (0.5, "h:mm"), (1.25, "[h]:mm"), 2**53 - 1, 1.234567890123e-15],
        [(1, "0%"), (0, "h:mm"), (1, "h:mm"), (-0.25, "[h]:mm"), 7, 0.1],
    ]
    assert read_content(write_xlsx(rows)).rows() == [
        (0.125, 5400, 43200, 108000, 2**53 - 1, 1.234567890123e-15),
        (1, 0, 86400, -21600, 7, 0.1),
    ]


@pytest.mark.parametrize("date_1904", [False, True])
def test_dates_are_read_in_both_date_systems(read_content, date_1904):
    rows = [(date(2025, 3, 4), datetime(2025, 3, 4)), (date(1959, 3, 14), datetime(2025, 3, 4, 5, 6, 7))]
    data = write_xlsx([["day", "at"], *rows, [(0, "yyyy-mm-dd"), datetime(2025, 1, 1)]], date_1904=date_1904)
    assert read_content(data).rows() == [*rows, (None, datetime(2025, 1, 1))]


def test_merged_cells_are_filled_below_a_merged_title(read_content):
    rows = [["Sales"], ["region", "q1", "q2"], ["north", 1, 2], [None, 3], ["south", 5, 6]]
    frame = read_content(write_xlsx(rows, merges=["A1:C1", "A3:A4", "B4:C4"]))
    assert frame.columns == ["region", "q1", "q2"]
    assert frame.rows() == [("north", 1, 2), ("north", 3, 3), ("south", 5, 6)]


def test_merged_group_header_qualifies_the_names_below_it(read_content):
    rows = [
        ["shop", "sales", None, "costs"],
        [None, "q1", "q2", "q1", "q2"],
        ["a", 1, 2, 3, 4],
        ["b", 5, 6, 7, 9],
    ]
    frame = read_content(write_xlsx(rows, merges=["A1:A2", "B1:C1", "D1:E1"]))
    assert frame.columns == ["shop", "sales.q1", "sales.q2", "costs.q1", "costs.q2"]


def test_merged_cells_are_filled_in_xls_and_ods(read_content):
    xls = write_xls({(0, 0): "a", (0, 1): "b", (1, 0): "x", (1, 1): 1.125, (2, 1): 2}, merges=[(1, 2, 0, 0)])
    ods = write_ods(
        format_ods_row("a", "b"),
        format_ods_row(format_ods_cell("x", 'table:number-rows-spanned="2"'), 1.125),
        format_ods_row("<table:covered-table-cell/>", 2),
    )
    assert read_content(xls).rows() == read_content(ods).rows() == [("x", 1.125), ("x", 2)]


def test_xlsb_numbers_are_exact(read_content):
    assert read_content(write_xlsb({(0, 0): "a", (0, 1): "b", (1, 0): 1 / 3, (1, 1): "x"})).rows() == [
        (1 / 3, "x")
    ]


def test_ods_times_and_durations_are_seconds(read_content):
    cell = '<table:table-cell office:value-type="time" office:time-value="{}"/>'
    times = ["PT01H30M00S", "PT30H00M00.5S", "-PT01H00M00S"]
    data = write_ods(format_ods_row("n", "at"), *(format_ods_row(7, cell.format(time)) for time in times))
    assert read_content(data)["at"].to_list() == [5400, 108000.5, -3600]


def format_rows(*cells):
    """Return a header and one row for each cell, which is the XML after the `r` attribute in column B."""
    names = "".join(f'<c r="{name}1" t="inlineStr"><is><t>{name}</t></is></c>' for name in "AB")
    rows = (f'<row><c r="A{n}"><v>7</v></c><c r="B{n}"{cell}</c></row>' for n, cell in enumerate(cells, 2))
    return f"<row>{names}</row>{''.join(rows)}"


def test_error_cell_is_one_missing_value(read_content, logged_messages):
    rows = format_rows("><v>1.5</v>", ' t="e"><v>#SPILL!</v>', ' t="str"><v>#CALC!</v>', "><v>2</v>")
    assert read_content(write_raw_xlsx(rows))["B"].to_list() == [1.5, None, None, 2]
    assert not logged_messages


def test_formulas_without_a_cached_value_are_reported(read_content, logged_messages):
    rows = format_rows(
        "><f>1</f><v>0</v>", "><f>1</f><v/>", "><f>1</f>", ' t="str"><f>""</f><v></v>', "><v>2</v>"
    )
    assert read_content(write_raw_xlsx(rows))["B"].to_list() == [0, None, None, None, 2]
    assert logged_messages[0].startswith("2 formula(s), from cell B3, have no cached value")


def test_placeholder_formula_values_are_missing(read_content, logged_messages):
    assert read_content(write_xlsx([["a", "b"], [1, "=A2*2"], [2, 4]]))["b"].to_list() == [None, 4]
    assert "from cell B2, have no cached value" in logged_messages[0]


def test_ods_error_and_uncached_formula_are_missing(read_content, logged_messages):
    error = format_ods_cell(0, 'table:formula="of:=1/0" calcext:value-type="error"')
    cells = [error, '<table:table-cell table:formula="of:=1"/>', 4]
    data = write_ods(format_ods_row("a", "b"), *(format_ods_row(7, cell) for cell in cells))
    assert read_content(data)["b"].to_list() == [None, None, 4]
    assert "1 formula(s), from cell B3" in logged_messages[0]


def test_nul_characters_are_stripped_from_names(read_content):
    assert read_content(write_xlsx([["k\0m\0", "k\0g\0"], [1, 2]])).columns == ["km", "kg"]


def test_skip_rows_counts_blank_rows_above_the_table(read_content):
    data = write_xlsx([[], [], ["x", "y"], ["a", "b"], [1, 2]])
    assert read_content(data, skip_rows=3).to_dicts() == [{"a": 1, "b": 2}]


HEADER_CELLS = {(0, 0): "a", (0, 1): "b", (1, 0): 1, (1, 1): 2}
TABLE_XML = format_rows("><v>2</v>")
ODS_TABLE = format_ods_row("A", "B") + format_ods_row(7, 2)
ODS_GAP = '<table:table-cell table:number-columns-repeated="{}"/>'
OVERSIZED_SHEETS = {
    "last cell": lambda: write_raw_xlsx(TABLE_XML + '<row><c r="XFD1048576"><v>1</v></c></row>'),
    "false dimension": lambda: write_raw_xlsx(
        TABLE_XML + '<row><c r="CA1000000"><v>1</v></c></row>', '<dimension ref="A1:B2"/>'
    ),
    "two stray cells": lambda: write_raw_xlsx(
        TABLE_XML + '<row><c r="CA3"><v>1</v></c></row><row><c r="A1000000"><v>1</v></c></row>'
    ),
    "unordered rows": lambda: write_raw_xlsx("<row><c s='0' r='CA1000000'><v>1</v></c></row>" + TABLE_XML),
    "no references": lambda: write_raw_xlsx(
        f'{TABLE_XML}<row r="1000000">{"<c/>" * 80}<c><v>1</v></c></row>'
    ),
    "xls": lambda: write_xls(HEADER_CELLS | {(40000, 255): 1}),
    "xls with two stray cells": lambda: write_xls(
        HEADER_CELLS | {(2, 255): 1, (40000, 0): 1, (40001, 0): 0.1}
    ),
    "xlsb": lambda: write_xlsb(HEADER_CELLS | {(1_000_000, 80): 1}),
    "ods stray cell": lambda: write_ods(
        ODS_TABLE,
        format_ods_row(ODS_GAP.format(9), repeat_count=10**6),
        format_ods_row(ODS_GAP.format(80), 1),
    ),
    "ods repeated cells": lambda: write_ods(
        format_ods_row(format_ods_cell(1, 'table:number-columns-repeated="80"'), repeat_count=10**6)
    ),
    "ods repeated text": lambda: write_ods(format_ods_row("x" * 5000, repeat_count=10**6)),
    "ods repeated spaces": lambda: write_ods(
        format_ods_row(
            '<table:table-cell office:value-type="string"><text:p><text:s text:c="2000000000"/></text:p>'
            "</table:table-cell>"
        )
    ),
}


@pytest.mark.parametrize("name", OVERSIZED_SHEETS)
def test_oversized_sheet_is_rejected(read_content, name):
    with pytest.raises(InputError, match="the limit of"):
        read_content(OVERSIZED_SHEETS[name]())


def test_formatted_empty_cells_do_not_count_toward_the_extent(read_content):
    xlsx = write_raw_xlsx(
        TABLE_XML + '<row><c r="XFD1048575" s="0"/></row><row><c r="XFD1048576" s="0"></c></row>',
        '<dimension ref="A1:XFD1048576"/>',
    )
    ods = write_ods(ODS_TABLE, format_ods_row(ODS_GAP.format(16384), repeat_count=1048574))
    assert read_content(xlsx).rows() == read_content(ods).rows() == [(7, 2)]


def test_table_is_read_beside_an_isolated_cell_in_the_last_column(read_content):
    data = write_raw_xlsx(TABLE_XML.replace("</row>", '<c r="XFD1"><v>1</v></c></row>', 1))
    assert read_content(data).select("A", "B").rows() == [(7, 2)]


def test_typed_columns_keep_their_values_above_a_row_of_notes(read_content):
    rows = [
        [datetime(2025, 3, 4 + i), (i / 16, "h:mm"), (i / 2 - 1, "[h]:mm"), i % 2 == 0, i * i + 0.125]
        for i in range(12)
    ]
    rows[1][0] = datetime(2025, 3, 5, 6)
    names = ["at", "time", "duration", "flag", "amount"]
    expected = read_content(write_xlsx([names, *rows]))
    for column_index in range(len(names)):
        note = [None] * column_index + ["Source: the stores team"]
        assert read_content(write_xlsx([names, *rows, [], note])).equals(expected)


def test_column_that_only_widens_merged_cells_is_dropped(read_content):
    rows = [["a", "name", None, "y"], [3, "x", None, 1.5], [7, "z", None, 4]]
    frame = read_content(write_xlsx(rows, merges=["B1:C1", "B2:C2", "B3:C3"]))
    assert frame.to_dict(as_series=False) == {"a": [3, 7], "name": ["x", "z"], "y": [1.5, 4]}


@pytest.mark.parametrize(
    ("date_1904", "expected_day"), [(False, date(1899, 12, 20)), (True, date(1903, 12, 22))]
)
def test_negative_times_do_not_wrap_around_midnight(read_content, date_1904, expected_day):
    rows = [
        ["overtime", "day", "change"],
        [(0.25, "h:mm"), date(2025, 3, 4), -0.25],
        [(-0.25, "h:mm"), (-10, "yyyy-mm-dd"), 1],
        [(-1.5, "h:mm"), date(2025, 3, 5), -2],
    ]
    assert read_content(write_xlsx(rows, date_1904=date_1904)).rows() == [
        (21600, date(2025, 3, 4), -0.25),
        (-21600, expected_day, 1),
        (-129600, date(2025, 3, 5), -2),
    ]
