"""Test the benchmarks' arithmetic and fairness. Nothing is timed."""

import numpy as np
import polars as pl
import pytest

from benchmarks.__main__ import BENCHMARKS, main
from benchmarks.libraries import make_variants
from benchmarks.libraries.table_models import _make_date_expander
from benchmarks.surface.case import SMALL_ROW_COUNT, Case
from benchmarks.surface.main import CASES, summarize_timings
from benchmarks.tables import Score, Table, compute_classification_errors, make_random_splits, read_tables
from benchmarks.training import compare_losses
from benchmarks.workloads import NAMED_WORKLOADS, Task, Workload, make_random_workloads
from netlet import InputError


@pytest.mark.parametrize("shape", ["7-5-4-3:1", "7-9-8-3:64"])
def test_netlet_and_sklearn_adapters_train_to_same_weights(shape):
    task = Task.from_workload(Workload.parse(shape)).take_batches(
        1
    )  # a single batch, so shuffling has no effect
    netlet_weights, sklearn_weights = (
        make_variants(library, task)[0](5) for library in ("netlet", "sklearn")
    )
    for actual, expected in zip(netlet_weights, sklearn_weights, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert task.compute_loss(netlet_weights) < task.compute_loss(task.weights)


def test_workload_flops_exclude_first_input_gradient():
    assert NAMED_WORKLOADS["wide"].flops_per_row == 4 * 784 * 100 + 6 * 100 * 10


def test_random_workloads_are_seeded_and_in_range():
    workloads = make_random_workloads(200, seed=1)
    assert workloads == make_random_workloads(200, seed=1) != make_random_workloads(200, seed=2)
    assert {len(w.sizes) - 2 for w in workloads} == {1, 2, 3, 4}
    assert all(min(w.sizes) >= 10 and max(w.sizes) <= 1000 and 16 <= w.batch_size <= 1024 for w in workloads)


@pytest.mark.parametrize("outlier_loss", [1.9, 0.1, np.nan])
def test_compare_losses_reports_outlier_library(outlier_loss):
    losses = {"jax": 0.5, "torch": 0.52, "sklearn": 0.49}
    assert compare_losses(2, losses).endswith(", consistent")
    assert "outliers: netlet" in compare_losses(2, {"netlet": outlier_loss} | losses)


def test_random_splits_hold_out_quarter_of_rows():
    assert [len(make_random_splits(row_count)) for row_count in (4999, 5000)] == [3, 1]
    train, test = make_random_splits(10)[2]
    assert [*test, *train] == np.random.default_rng(2).permutation(10).tolist()
    assert len(test) == 2


def test_classification_errors_penalize_unseen_class():
    P = np.array([[0.25, 0.75], [1, 0]])
    error, error_rate = compute_classification_errors(P, np.array(["a", "b"]), np.array(["b", "c"]))
    assert (error**2, error_rate) == pytest.approx(((0.125 + 2) / 2, 0.5))


@pytest.fixture
def catalog_directory(tmp_path):
    """Return a catalog of three tables: one in time order, and one without reference scores."""
    frame = pl.DataFrame({"day": [3, 1, 2, 3, 0, 1, 0, 2], "y": range(8)})
    for name in "random", "dated", "unscored":
        frame.write_csv(tmp_path / f"{name}.csv.gz", compression="gzip")
    (tmp_path / "catalog.csv").write_text(
        "name,group,target,task,time\n"
        "random,a,y,regression,\n"
        "dated,b,y,regression,day\n"
        "unscored,b,y,regression,\n"
    )
    (tmp_path / "references.csv").write_text(
        "name,split,method,error,second\n"
        "random,0,catboost,1,1\nrandom,1,catboost,3,1\n"
        "dated,0,catboost,8,1\ndated,0,netlet_0.1,4,1\n"
    )
    return tmp_path


def test_time_table_is_sorted_stably_and_tested_on_last_quarter(catalog_directory):
    (table,) = read_tables(catalog_directory, ["dated"])
    ((train_rows, test_rows),) = table.make_splits()
    assert table.y[train_rows].tolist() == [4, 6, 1, 5, 2, 7]
    assert table.y[test_rows].tolist() == [0, 3]


def test_tables_benchmark_skips_missing_references(catalog_directory, monkeypatch, capsys):
    monkeypatch.setattr(Table, "score_split", lambda *_: Score(1, 1, 1))
    main(["tables", str(catalog_directory)])
    lines = capsys.readouterr().out.splitlines()
    assert "| Table | Error | netlet_0.1 | CatBoost | Fit, s |" in lines
    assert "| random | 1 |  | 0.500× | 1.00 |" in lines
    assert "| unscored | 1 |  |  | 1.00 |" in lines
    assert "| Geometric mean: b |  | 0.250× | 0.125× |  |" in lines
    assert "| Geometric mean |  | 0.250× | 0.250× |  |" in lines


def test_tables_benchmark_reports_rejected_table_and_continues(catalog_directory, monkeypatch, capsys):
    def score_split(table, *_):
        if table.name == "random":
            raise InputError("no usable feature column")
        return Score(1, 1, 1)

    monkeypatch.setattr(Table, "score_split", score_split)
    main(["tables", str(catalog_directory)])
    lines = capsys.readouterr().out.splitlines()
    assert "| random | **rejected:** no usable feature column |  |  |  |" in lines
    assert "| Geometric mean |  | 0.250× | 0.125× |  |" in lines


def test_reference_libraries_receive_dates_as_numeric_features():
    frame = pl.DataFrame({"text": ["a", "1970-01-01"], "date": ["1970-02-02 05:00:00", None]})
    assert _make_date_expander(frame)(frame).rows() == [("a", 32, 2, 1, 5), ("1970-01-01", *[None] * 4)]


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_help_prints_usage(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: python -m benchmarks {name}")


def test_workload_parse_accepts_shape_or_name():
    assert Workload.parse("100-37-5:64") == Workload((100, 37, 5), 64)
    assert Workload.parse("wide") is NAMED_WORKLOADS["wide"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("case", [case for case in CASES if case.has_same_output], ids=lambda case: case.name)
@pytest.mark.usefixtures("onnxruntime")
def test_reference_output_matches_netlet_output(case):
    comparison = case.build(SMALL_ROW_COUNT)
    for variants in comparison.reference_calls.values():
        np.testing.assert_allclose(np.ravel(variants[-1]()), np.ravel(comparison.netlet_call()), atol=1e-4)


@pytest.mark.parametrize(
    ("call", "netlet_seconds", "reference_seconds", "flops", "expected_cell"),
    [
        ("A.predict", 1, 1.5, 0, "1.50× Library"),
        ("A.predict", 1, 0.5, 0, "**0.50×** Library"),
        ("A.predict", 0.002, 0.001, 0, "(0.50×) Library"),
        ("A.fit", 1, 1.5, 70, "**1.50×** Library"),
        ("A.fit", 1, 1.5, 80, "1.50× Library"),
        ("A.fit", 1, 0.5, 80, "**0.50×** Library"),
    ],
)
def test_speedup_cell_marks_missed_and_absent_targets(
    call, netlet_seconds, reference_seconds, flops, expected_cell
):
    timings = {"netlet": netlet_seconds, "Slower/0": 9, "Library/1": reference_seconds, "flops": flops}
    assert summarize_timings(Case(call, "", print), timings, peak_flops=100).cells[1] == expected_cell
