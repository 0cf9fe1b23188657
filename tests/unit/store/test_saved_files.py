"""Model files written by earlier versions or on other CPUs."""

import os
import subprocess
import sys

import numpy as np
import pytest
import specimens

from netlet import MLPRegressor, load, store
from netlet.kernels.vectors import VECTOR_BITS
from netlet.store.registry import FILE_KINDS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXTURES = [
    pytest.param(path.stem, path.parent, id=f"{path.parent.name}/{path.stem}")
    for path in sorted(specimens.FIXTURE_DIRECTORY.parent.glob("format-*/*.netlet"))
]


def check_recorded_outputs(name, directory):
    path, X, _, outputs = specimens.read_specimen(name, directory)
    model = load(path)
    assert any(len(np.unique(recorded, axis=0)) > 12 for recorded in outputs.values()), (
        "too few distinct outputs"
    )
    for method, recorded in outputs.items():
        actual, expected = getattr(model, method)(X), np.array(recorded)
        if expected.dtype.kind == "f":
            assert actual.shape == expected.shape
            assert (np.abs(actual - expected) <= 1e-5 * np.maximum(expected.std(axis=0), 1)).all(), method
        else:
            assert actual.tolist() == recorded


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_every_model_type_has_a_fixture_file(kind):
    assert kind in specimens.list_specimens(), "add it with: python tests/support/specimens.py"
    assert store.read(specimens.FIXTURE_DIRECTORY / f"{kind}.netlet").kind == kind


@pytest.mark.every_width
@pytest.mark.parametrize(("name", "directory"), FIXTURES)
def test_fixture_model_reproduces_recorded_outputs(name, directory):
    check_recorded_outputs(name, directory)


@pytest.mark.parametrize(("name", "directory"), FIXTURES)
def test_fixture_model_continues_training_and_round_trips(tmp_path, name, directory):
    path, X, y, outputs = specimens.read_specimen(name, directory)
    model = specimens.resume_training(load(path), X, y)
    model.save(tmp_path / "resaved")
    reloaded = load(tmp_path / "resaved")
    for method in outputs:
        actual, expected = (getattr(candidate, method)(X).ravel().tolist() for candidate in (reloaded, model))
        assert actual == expected or actual == pytest.approx(expected, rel=1e-12)


def test_model_trained_at_another_vector_width_predicts_the_same(tmp_path):
    names = ["network", "mlp-classifier", "tabular-regressor"]
    (tmp_path / "table.netlet").write_bytes(b"kept")
    subprocess.run(
        [sys.executable, specimens.__file__, "--directory", tmp_path, "table", *names],
        env=os.environ | {"NETLET_VECTOR_BITS": "128" if VECTOR_BITS == 256 else "256"},
        check=True,
    )
    assert (tmp_path / "table.netlet").read_bytes() == b"kept"
    for name in names:
        check_recorded_outputs(name, tmp_path)
        load(saved := tmp_path / f"{name}.netlet").save(tmp_path / "resaved")
        assert (tmp_path / "resaved").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize("batch_size", [1, 50])
def test_mlp_state_contains_no_training_values(batch_size):
    rows, model = np.random.default_rng(0).normal(1000, 50, (50, 4)), MLPRegressor(random_state=0)
    for start in range(0, len(rows), batch_size):
        model.partial_fit(rows[start : start + batch_size, 1:], rows[start : start + batch_size, 0])
    assert not any(np.isin(rows, array).any() for array in model.get_state()[1].values())
