"""The ONNX graph gives each text value the code that Python gives it."""

import unicodedata

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import netlet
from netlet.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SPELLINGS = [
    ["NY   ", "NY", "\tNY", "\u00a0\u00a0NY\u3000", "\ufeffNY\r\n", " " * 40 + "NY"],
    ["New  York", "New York", "new york.", "NeW\u00a0YorK ", "New\u2009York", "New \t York"],
    ["São Tomé", unicodedata.normalize("NFD", "São Tomé  "), "Sa\u0303o Tomé", "SÃO TOMÉ"],
    ["Việt", "Viê\u0323t", "Vie\u0323\u0302t"],
    ["k\u2126", "k\u03a9"],
    ["1", "1.0", " 1.00"],
    ["", "  ", " N/A ", "?", "NULL", "NA ", "\u200b", "\u2009"],
]
TEXTS = [text for spellings in SPELLINGS for text in spellings] * 4
CATEGORY_INDICES = np.array([index for index, spellings in enumerate(SPELLINGS) for _ in spellings] * 4)


def run_session(session, **columns):
    inputs = {name: np.array(texts, object).reshape(-1, 1) for name, texts in columns.items()}
    return session.run(["prediction"], inputs)[0]


def fit_regressor(frame, y, **parameters):
    return netlet.TabularRegressor(n_networks=1, n_jobs=1, random_state=0, **parameters).fit(frame, y)


@pytest.mark.parametrize("source", ["frame", "read_table", "table", "mlp"])
def test_every_training_spelling_matches_python(export_session, tmp_path, source):
    frame = pl.DataFrame({"city": TEXTS, "y": CATEGORY_INDICES + 0.5})
    frame.write_csv(path := tmp_path / "train.csv", quote_style="always")
    if source in ("frame", "read_table"):
        table = frame if source == "frame" else netlet.read_table(path)
        model = fit_regressor(table.drop("y"), table["y"])
    else:
        with pytest.raises(SystemExit, match="0"):
            main(f"train {path} --target y --model {source} --out {tmp_path}/m --jobs 1".split())
        model = netlet.load(tmp_path / "m")
    session, expected = export_session(model), model.predict(frame)
    assert len(set(zip(CATEGORY_INDICES, expected, strict=True))) == len(set(expected)) == len(SPELLINGS)
    assert_allclose(run_session(session, city=TEXTS), expected, atol=1e-4)
    for text, value in dict(zip(TEXTS, expected, strict=True)).items():
        assert_allclose(run_session(session, city=[text]), value, atol=1e-4)


def test_categorical_values_that_differ_in_whitespace_or_case_stay_distinct(export_session):
    texts = ["north", "north ", "North", " ", "?", "1", "1.0", ""] * 15
    frame = pl.DataFrame({"code": pl.Series(texts, dtype=pl.Categorical), "other": ["a", " b", "b"] * 40})
    model = fit_regressor(frame, y := np.arange(120) % 8.0)
    assert_allclose(model.predict(frame), y, atol=0.45)
    actual = run_session(export_session(model), code=texts, other=frame["other"].to_list())
    assert_allclose(actual, model.predict(frame), atol=1e-4)


@pytest.mark.parametrize("use", [(), ("origin",)])
def test_rare_values_match_python(export_session, use):
    rare_texts = (
        [f"José {k}@example.com" for k in range(30)]
        + [f"{'x' * 70}\n{k}" for k in range(10)]
        + ["7", "aDmIn"]
    )
    texts = rare_texts * 2 + ["admin", "guest", ""] * 60
    y = np.r_[np.tile(np.arange(len(rare_texts)) % 3, 2), [3.0, 4.0, 5.0] * 60]
    model = fit_regressor({"origin": texts}, y, use=use)
    test_texts = [*texts, "unseen", "José 1@example.co", "日本", " 7.0", "Jose\u0301  3@example.com\u00a0"]
    assert_allclose(
        run_session(export_session(model), origin=test_texts),
        model.predict({"origin": test_texts}),
        atol=1e-4,
    )
