"""Property test: one random table gives the same predictions in every file format and frame type.

Set NETLET_FORM_SEEDS to try more seeds than the default.
"""

import os
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import netlet
from benchmarks.deployment import make_onnx_inputs
from netlet.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::netlet.NetletWarning")

SEED_COUNT = int(os.environ.get("NETLET_FORM_SEEDS", "1"))
ROW_COUNT = 80
FILE_WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "xlsx": pl.DataFrame.write_excel,
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
}
FRAME_CONVERTERS = {
    "pandas": pl.DataFrame.to_pandas,
    "polars": pl.DataFrame.clone,
    "arrow": pl.DataFrame.to_arrow,
}
CATEGORY_SETS = [
    ["1", "2", "10"],
    ["1.0", "2.5", "3"],
    ["007", "010", "123"],
    ["1", "2.0", "A", "B", "C", "D"],
    ["NY   ", " LA", "New  York", "Zürich"],
    [" 1", "2 ", "x", "y", "z"],
    ["m", "M", "a,b", 'say "hi"'],
]


def make_table(rng):
    """Return a table in which each column affects the target `y`, and some columns have missing values."""
    generators = {
        "number": lambda: round(rng.normal() * scale, 3),
        "eighths": lambda: rng.integers(8, 80) / 8,
        "integer": lambda: int(rng.integers(-5, 50) * max(scale, 1)),
        "boolean": lambda: bool(rng.integers(2)),
        "date": lambda: date(1995, 1, 1) + timedelta(int(rng.integers(12_000))),
        "datetime": lambda: datetime(2020, 1, 1) + timedelta(seconds=int(rng.integers(10**8))),
        "time": lambda: time(*rng.integers([24, 60, 60]).tolist()),
    }
    scale = 10.0 ** rng.integers(-1, 7)
    columns = {
        name: pl.Series([generate() for _ in range(ROW_COUNT)]) for name, generate in generators.items()
    }
    for index in rng.permutation(len(CATEGORY_SETS))[:4]:
        values = pl.Series(rng.choice(CATEGORY_SETS[index], ROW_COUNT))
        columns[f"category {index}"] = values.cast(pl.Categorical) if rng.integers(2) else values
    y = rng.normal(size=ROW_COUNT) / 10
    for values in columns.values():
        ranks = (
            (values.cast(pl.String) if values.dtype == pl.Categorical else values).rank("dense").to_numpy()
        )
        y += ranks / ranks.max()
        values.scatter(np.flatnonzero(rng.random(ROW_COUNT) < rng.choice([0, 0.15])), None)
    return pl.DataFrame(columns | {"y": y.round(4)})


def run_netlet(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(list(map(str, arguments)))
    assert exit_info.value.code == 0


@pytest.fixture(params=range(SEED_COUNT))
def table_forms(request, tmp_path):
    """The table, its paths by format, and its frames by library. Each form has its own column order."""
    rng = np.random.default_rng(request.param)
    table = make_table(rng)
    paths = {suffix: tmp_path / f"table.{suffix}" for suffix in FILE_WRITERS}
    for suffix, write in FILE_WRITERS.items():
        write(table[rng.permutation(table.columns).tolist()], paths[suffix])
    inputs = table.drop("y")
    frames = {
        name: convert(inputs[rng.permutation(inputs.columns).tolist()])
        for name, convert in FRAME_CONVERTERS.items()
    }
    return table, paths, frames


def train_model(form, table_forms, model_path):
    table, paths, frames = table_forms
    if form in paths:
        run_netlet("train", paths[form], "--target=y", "--networks=1", "--jobs=1", "--out", model_path)
        return netlet.load(model_path)
    estimator = netlet.TabularRegressor(n_networks=1, n_jobs=1, random_state=0).fit(frames[form], table["y"])
    estimator.save(model_path)
    return estimator.model_


@pytest.mark.parametrize("form", [*FILE_WRITERS, *FRAME_CONVERTERS])
def test_predictions_are_equal_for_all_file_formats_and_frame_types(form, table_forms, tmp_path, request):
    table, paths, frames = table_forms
    model = train_model(form, table_forms, model_path := tmp_path / "model.netlet")
    assert model.encoder.column_types.keys() == set(table.columns) - {"y"}
    expected, features = model.predict(table), model.encoder.encode(table)
    assert not model.encoder.count_unseen(features).any()

    for name, frame in frames.items():
        assert_allclose(model.predict(frame), expected, atol=1e-6, err_msg=name)
    assert_allclose([model.predict(row)[0] for row in table[:5].to_dicts()], expected[:5], atol=1e-6)
    for suffix, path in paths.items():
        run_netlet("predict", model_path, path, "--jobs=1", "--out", output_path := tmp_path / "out.parquet")
        assert_allclose(pl.read_parquet(output_path)["prediction"], expected, atol=1e-6, err_msg=suffix)

    # Requesting the fixture here skips only the remaining check if ONNX Runtime is not installed.
    session = request.getfixturevalue("export_session")(model)
    onnx_table = table.with_columns(
        pl.col(pl.Time).to_physical() / 1e9, pl.col(pl.Categorical).cast(pl.String)
    )
    assert_allclose(
        session.run(None, make_onnx_inputs(onnx_table, model.encoder.column_types))[0], expected, atol=1e-4
    )
