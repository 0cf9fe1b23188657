"""Total, average and subtotal rows are dropped, and ordinary rows never are."""

import csv
import random
import statistics
from contextlib import suppress

import polars as pl
import pytest
import xlsxwriter

from netlet.data.reading import Pieces, Revised, read_table

HEADER = ["shop", "units", "change", "sales"]
TYPES = {"shop": "text", "units": "number", "change": "number", "sales": "number"}


def make_rows(row_count, seed=0, shops="ABC"):
    rng = random.Random(seed)
    return [
        [rng.choice(shops), rng.randint(1, 90), round(rng.gauss(0, 3), 2), round(rng.gauss(200, 40), 2)]
        for _ in range(row_count)
    ]


def summarize(label, rows, function=sum, decimals=2):
    return [label, *(round(function(column), decimals) for column in list(zip(*rows, strict=True))[1:])]


def write_csv(path, rows, header=HEADER):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_workbook(path, rows):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([HEADER, *rows]):
            sheet.write_row(index, 0, row)
    return path


def read_streamed(path, **options):
    reader = Pieces(path, 40_000, **options)
    with suppress(Revised):
        return pl.concat(reader, how="vertical_relaxed")
    return pl.concat(reader)


def add_subtotals(rows, group_size, label, above=False):
    groups = [rows[start : start + group_size] for start in range(0, len(rows), group_size)]
    totals = [summarize(label.format(index), group) for index, group in enumerate(groups)]
    return [
        row
        for group, total in zip(groups, totals, strict=True)
        for row in ([total, *group] if above else [*group, total])
    ]


def add_nested_subtotals(rows):
    halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    return [
        row for half in halves for row in [*add_subtotals(half, 10, "Subtotal"), summarize("Total", half)]
    ]


mean = statistics.fmean
LAYOUTS = {
    "total": lambda rows: [*rows, summarize("Total", rows)],
    "unknown_label": lambda rows: [*rows, summarize("Guztira", rows)],
    "blank_label": lambda rows: [*rows, summarize("", rows)],
    "ordinary_label": lambda rows: [*rows, summarize("A", rows)],
    "one_column": lambda rows: [*rows, ["", "", "", summarize("", rows)[3]]],
    "label_in_numeric_column": lambda rows: [*rows, ["", "", "Sum", summarize("", rows)[3]]],
    "rounded": lambda rows: [*rows, summarize("Z", rows, decimals=0)],
    "stale": lambda rows: [*rows, ["Total", "", "", 1.2 * summarize("", rows)[3]]],
    "rate_column": lambda rows: [*rows, ["Z", summarize("", rows)[1], 0.37, summarize("", rows)[3]]],
    "after_empty_row": lambda rows: [*rows, [""] * 4, summarize("Total", rows)],
    "before_note": lambda rows: [*rows, summarize("", rows), [""] * 4, ["Source: tills", "", "", ""]],
    "mean": lambda rows: [*rows, summarize("平均", rows, mean, 1)],
    "unlabelled_mean": lambda rows: [*rows, summarize("Z", rows, mean, 4)],
    "pivot_margin": lambda rows: [*rows, summarize("All", rows, mean, 4)],
    "mean_then_total": lambda rows: [*rows, summarize("", rows, mean), summarize("", rows)],
    "mean_including_total": lambda rows: [
        *rows,
        summarize("Total", rows),
        summarize("Mean", [*rows, summarize("", rows)], mean),
    ],
    "describe": lambda rows: [
        *rows,
        *(
            summarize(label, rows, function)
            for label, function in {
                "count": len,
                "min": min,
                "median": statistics.median,
                "mean": mean,
                "std": statistics.stdev,
                "max": max,
            }.items()
        ),
    ],
    "top_total": lambda rows: [summarize("World", rows), *rows],
    "top_mean": lambda rows: [summarize("Z", rows, mean, 4), *rows],
    "top_and_bottom": lambda rows: [summarize("Total", rows), *rows, summarize("Average", rows, mean)],
    "subtotals": lambda rows: [*add_subtotals(rows, 7, "Region {} total"), summarize("Grand total", rows)],
    "subtotals_of_single_rows": lambda rows: [
        *add_subtotals(rows[:2], 1, "Subtotal"),
        *add_subtotals(rows[2:], 9, "Subtotal"),
    ],
    "blank_subtotals": lambda rows: [*add_subtotals(rows, 5, ""), summarize("Average", rows, mean)],
    "unmarked_subtotals": lambda rows: [*add_subtotals(rows, 10, "A"), summarize("A", rows)],
    "long_groups": lambda rows: add_subtotals(rows, len(rows) // 2, "Z"),
    "subtotals_above": lambda rows: [summarize("Z", rows), *add_subtotals(rows, 10, "Region {}", above=True)],
    "nested_subtotals": lambda rows: [*add_nested_subtotals(rows), summarize("Grand total", rows)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_summary_rows_are_dropped_from_text_and_workbooks(tmp_path, layout):
    rows = make_rows(40)
    text, workbook = write_csv(tmp_path / "t.csv", LAYOUTS[layout](rows)), tmp_path / "t.xlsx"
    write_workbook(workbook, LAYOUTS[layout](rows))
    for path, types in [(text, None), (text, TYPES), (workbook, None)]:
        logged_messages = []
        assert read_table(path, types=types, notify=logged_messages.append).rows() == list(map(tuple, rows))
        assert sum("of totals or other statistics" in notice for notice in logged_messages) == 1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_summary_rows_are_dropped_when_streamed(tmp_path, layout):
    rows, logged_messages = make_rows(600, seed=1), []
    path = write_csv(tmp_path / "t.csv", LAYOUTS[layout](rows))
    assert read_streamed(path, types=TYPES, notify=logged_messages.append).rows() == list(map(tuple, rows))
    assert sum("of totals or other statistics" in notice for notice in logged_messages) == 1


def test_streamed_prediction_keeps_empty_rows_while_dropping_a_total(tmp_path):
    rows = make_rows(600)
    path = write_csv(tmp_path / "t.csv", [*rows[:50], [""] * 4, *rows[50:], summarize("Total", rows)])
    assert read_streamed(path, types=TYPES)["units"].to_list() == [
        row[1] for row in [*rows[:50], [None] * 4, *rows[50:]]
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a;b\nx;1.200,50 €\ny;2.310,25 €\nz;980,00 €\nw;4.490,75 €\n",
        'a,b\nx,"$1,200.50"\ny,"$2,310.25"\nz,($980.00)\nSum,"$2,530.75"\n',
        "a,b\nx,$510.5K\ny,$620K\nz,$1.2M\nTotal,$2.33M\n",
        "a,b\nx,51.5 kg\ny,60 kg\nz,72.25 kg\nTotal,183.75 kg\n",
        "a,b\nx,7:30:00\ny,8:15:00\nz,9:00:00\nTotal,24:45:00\n",
        "a,b\nx,1\ny,2\nz,4\nTotal,7\n",
        "a,b\nx,10\ny,20\nz,30\nAverage,20\n",
    ],
)
def test_summary_row_of_a_small_or_formatted_table_is_dropped(read_content, text):
    assert read_content(text)["a"].to_list() == ["x", "y", "z"]


@pytest.mark.parametrize("name", ["Total", "Total SA", "Sum", "Max", "Average", "Media"])
@pytest.mark.parametrize("position", [0, 10, 20])
def test_row_named_like_a_label_is_kept(tmp_path, name, position):
    rows, logged_messages = make_rows(20), []
    rows.insert(position, [name, 88, 1.5, 950.25])
    assert len(read_table(write_csv(tmp_path / "t.csv", rows), notify=logged_messages.append)) == 21
    assert logged_messages == []


def test_company_named_total_is_kept_above_the_real_total(tmp_path):
    rows = [*make_rows(20), ["Total", 12, 1.5, 150.25]]
    path = write_csv(tmp_path / "t.csv", [*rows, summarize("Total", rows)])
    assert read_table(path).rows() == list(map(tuple, rows))


@pytest.mark.parametrize(
    "rows",
    [
        [[10, 100], [20, 200], [30, 300]],
        [[value * factor for factor in range(1, 9)] for value in (1, 2, 3, 6)],
        [[2**power, 3 * 2**power] for power in range(30)],
        [[1, 1], [1, 1], [2, 2], [3, 3], [5, 5], [8, 8], [13, 13], [21, 21], [34, 34]],
        [[index % 3 + 1, 7] for index in range(90)],
        [[x, z, 1.37 * x + 0.11 * z] for x, z in [(1, 20), (9, 20), (1, 80), (9, 80), (5, 50)]],
        [[0, 0], [0, 1], [1, 0], [0, 0], [1, 1]],
        [[5, 5]] * 10,
    ],
    ids=["sum", "proportional", "doubling", "fibonacci", "cycle", "centre_point", "flags", "constant"],
)
def test_regular_sequences_are_kept(tmp_path, rows):
    header = [f"x{index}" for index in range(len(rows[0]))]
    assert len(read_table(write_csv(tmp_path / "t.csv", rows, header))) == len(rows)


def test_row_imputed_with_a_column_mean_is_kept(tmp_path):
    rows = make_rows(50)
    rows.append(["B", 17, 2.25, mean(row[3] for row in rows)])
    assert len(read_table(write_csv(tmp_path / "t.csv", rows))) == 51


def make_random_table(rng):
    """Return rows without a summary, from distributions that invite coincidences."""
    generators = [
        lambda index: rng.randint(0, 1),
        lambda index: int(rng.random() < 0.1),
        lambda index: 7,
        lambda index: index + 1,
        lambda index: rng.randint(1, 5),
        lambda index: rng.randint(-3, 3),
        lambda index: 10 * rng.randint(1, 20),
        lambda index: round(rng.gauss(0, 1), 1),
        lambda index: round(rng.gauss(50, 10), 2),
        lambda index: round(rng.lognormvariate(3, 2)),
        lambda index: round(rng.paretovariate(0.8), 2),
    ]
    columns, missing_rate = rng.choices(generators, k=rng.randint(1, 6)), rng.choice([0, 0, 0.1])
    return [
        [f"n{index}", *("" if rng.random() < missing_rate else generate(index) for generate in columns)]
        for index in range(rng.choice([3, 4, 5, 6, 8, 12, 30, 100]))
    ]


def test_no_row_of_a_random_table_is_dropped(tmp_path):
    rng = random.Random(0)
    for _ in range(150):
        rows = make_random_table(rng)
        header = [f"x{index}" for index in range(len(rows[0]))]
        assert len(read_table(write_csv(tmp_path / "t.csv", rows, header), header=True)) == len(rows), rows


def test_unlabelled_mean_of_a_short_table_is_dropped(tmp_path):
    rows = make_rows(20)
    assert len(read_table(write_csv(tmp_path / "t.csv", LAYOUTS["unlabelled_mean"](rows)))) == 20


def test_row_after_the_real_total_is_kept(tmp_path):
    rows = make_rows(21)
    path = write_csv(tmp_path / "t.csv", [*rows[:20], summarize("Total", rows[:20]), rows[20]])
    assert read_table(path).rows() == list(map(tuple, rows))


def test_total_of_each_file_in_a_directory_is_dropped(tmp_path):
    rows = make_rows(40)
    for index, part in enumerate([rows[:25], rows[25:]]):
        write_csv(tmp_path / f"{index}.csv", [*part, summarize("", part)])
    assert read_table(tmp_path).rows() == list(map(tuple, rows))


def test_clean_table_skips_the_search(tmp_path, monkeypatch):
    monkeypatch.setattr("netlet.data.reading.layout.summary_rows.find_summary_rows", pytest.fail)
    assert len(read_streamed(write_csv(tmp_path / "t.csv", make_rows(600)))) == 600


def test_footer_rows_overrides_detection(tmp_path):
    rows = make_rows(600)
    path = write_csv(tmp_path / "t.csv", [*rows, summarize("Total", rows)])
    for read_content in (read_table, read_streamed):
        assert [len(read_content(path, footer_rows=count)) for count in (0, 1, 300)] == [601, 600, 301]


def test_labelled_outlier_that_is_no_sum_is_kept_with_a_message(tmp_path):
    logged_messages = []
    path = write_csv(tmp_path / "t.csv", [*make_rows(20), ["Total", 5000, 1.5, 90_000]])
    assert len(read_table(path, notify=logged_messages.append)) == 21
    assert ["footer_rows=1" in notice for notice in logged_messages] == [True]
