"""Rare values are not stored, exported or shown (docs/guides/privacy.md)."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from netlet import TabularRegressor, load, store
from netlet.training import checkpoint

RNG = np.random.default_rng(0)
PERSON_IDS = np.r_[np.repeat(np.arange(60), 3), np.arange(60, 121)]  # 60 people have three rows, 61 have one
PHONE_NUMBERS = RNG.choice(9 * 10**6, 121, replace=False) + 10**6
SECRETS = ["@example.com", "Surname", *map(str, PHONE_NUMBERS)]


def make_table():
    """Return a table whose columns all affect `y`. `contact` has frequent values, so it is no identifier."""
    person_ids = np.r_[PERSON_IDS, np.arange(200) % 4 - 4]
    is_rare = person_ids >= 0
    return pl.DataFrame(
        {
            "contact": [f"p{k}@example.com" if k >= 0 else f"desk {-k}" for k in person_ids],
            "owner": [
                f"{'SURNAME' if i == 1 else 'Surname'} {k}" if k >= 0 else None
                for i, k in enumerate(person_ids)
            ],
            "phone": pl.Series(np.where(is_rare, PHONE_NUMBERS[person_ids], np.nan)).cast(
                pl.Int64, strict=False
            ),
            "y": np.where(is_rare, PHONE_NUMBERS[person_ids] / 1e6 + person_ids % 3, person_ids)
            + RNG.normal(size=len(person_ids)),
        }
    )


TABLE = make_table()


def find_secrets(content):
    return [secret for secret in SECRETS if secret.encode() in content]


@pytest.mark.parametrize(
    "command",
    [
        "train people.csv --target y --networks 1 --report train.html --use owner",
        "train people.csv --target y --networks 1 --memory-limit 10KB --use owner",
        "train people.csv --target y --model mlp --max-iter 5 --use contact --use owner",
        "train people.csv --target high --drop y --model perceptron",
        "train people.csv --model autoencoder --max-iter 5",
        "tune people.csv --target y --trials 1",
    ],
)
def test_no_output_contains_rare_value(netlet, command):
    (TABLE.with_columns(high=pl.col("y") > 3) if "high" in command else TABLE).write_csv("people.csv")
    commands = [f"{command} --out model --jobs 1", "info model --json", "export model --out model.onnx"]
    commands += ["report model people.csv --out later.html"] * ("--report" in command)
    for command_line in commands:
        assert not find_secrets("".join(netlet(command_line)).encode()), command_line
    assert "contact" in netlet("info model").out
    for path in set(Path().iterdir()) - {Path("people.csv")}:
        assert not find_secrets(path.read_bytes()), path


@pytest.mark.parametrize(
    "options", ["--networks 1", "--networks 1 --memory-limit 10KB", "--model mlp --max-iter 3"]
)
def test_checkpoint_contains_no_rare_value(netlet, monkeypatch, options):
    TABLE.write_csv("people.csv")
    monkeypatch.setattr(checkpoint, "MIN_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint.CheckpointManager, "delete_file", lambda manager: None)
    netlet(f"train people.csv --target y --use owner --use contact --out model --jobs 1 {options}")
    _, settings, arrays = store.read("model.checkpoint")
    assert not find_secrets(Path("model.checkpoint").read_bytes() + repr(settings).encode())
    assert arrays
    assert not any(np.isin(array, PHONE_NUMBERS).any() for array in arrays.values())


def fit_regressor(columns, **parameters):
    with warnings.catch_warnings(action="ignore"):
        return TabularRegressor(n_networks=1, n_jobs=1, random_state=0, **parameters).fit(columns, TABLE["y"])


def test_no_knot_or_center_equals_rare_number():
    model = fit_regressor(TABLE[["phone"]], use=["phone"])
    settings, arrays = model.get_state()
    (feature,) = settings["encoder"]["columns"][0]["features"]
    knots = np.concatenate([array for name, array in arrays.items() if name.endswith("knots")])
    recovered = knots.astype(float) * feature["scale"] + feature["centre"]
    assert np.abs(recovered[:, None] - PHONE_NUMBERS).min() > 1


def test_pooled_values_warn_only_above_training_frequency():
    model = fit_regressor(TABLE[["contact"]])
    with warnings.catch_warnings(action="error"):
        predictions = model.predict(TABLE)
        assert model.predict({"contact": "new@example.com"}) == predictions[0]
    assert_allclose(predictions[: len(PERSON_IDS)], TABLE["y"][: len(PERSON_IDS)].mean(), atol=1)
    with pytest.warns(UserWarning, match="rare or unseen in training: 'contact' in 50 of 50 rows"):
        model.predict({"contact": [f"new {k}" for k in range(50)]})


def test_use_keeps_rare_values_distinct_after_save_and_load(tmp_path):
    fit_regressor(TABLE[["contact"]], use=["contact"]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert np.corrcoef(model.predict(TABLE[:180]), TABLE["y"][:180])[0, 1] > 0.6
    with pytest.warns(UserWarning, match="missing values unseen in training: 'contact' in 1 of 2 rows"):
        model.predict({"contact": ["p1@example.com", "p1@example.org"]})
