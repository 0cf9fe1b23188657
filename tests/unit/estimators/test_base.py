from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import netlet
from netlet import store
from netlet.estimators.base import Estimator
from netlet.store import registry

X = np.arange(6.0).reshape(3, 2)


@dataclass(repr=False, eq=False)
class StubEstimator(Estimator):
    setting: Any = None
    _kind = "stub"
    _stored_keys: ClassVar = {"_count": "stored_count"}

    def fit(self, X, y=None):
        self._validate_matrix(X, reset=True)
        self.targets_, self._count, self._scratch = y, 3, object()
        return self


@pytest.fixture
def save_and_load(tmp_path, monkeypatch):
    file_kind = registry.FileKind("store.registry:StubEstimator")
    monkeypatch.setitem(registry.FILE_KINDS, "stub", file_kind)
    monkeypatch.setitem(
        registry.MODEL_SPECS, "stub", registry.ModelSpec("stub", {"stub": file_kind}, "", None)
    )
    monkeypatch.setattr(StubEstimator, "__module__", registry.__name__)
    monkeypatch.setattr(registry, "StubEstimator", StubEstimator, raising=False)

    def reload(model):
        model.save(tmp_path / "model")
        return netlet.load(tmp_path / "model")

    return reload


@pytest.mark.parametrize(
    "value",
    [
        (1, "a", None, [2.5, np.inf]),
        {0: 2.0, "b": (1,)},
        [X.T, X.astype("float32")],
        np.array(["a", "bc"]),
        np.array(["a", "bc"], object),
        np.array([True, False]),
        np.array(["2020-01-02"], "datetime64[D]"),
    ],
)
def test_save_and_load_preserve_values_and_types(save_and_load, value):
    loaded = save_and_load(StubEstimator(value).fit(X, value))
    assert repr(loaded.setting) == repr(loaded.targets_) == repr(value)
    assert loaded._count == 3
    assert not hasattr(loaded, "_scratch")


def test_save_and_load_preserve_generators_and_nested_estimators(save_and_load):
    model = StubEstimator(np.random.RandomState(1)).fit(X, [StubEstimator(2).fit(X, X)])
    loaded = save_and_load(model)
    assert loaded.setting.rand() == model.setting.rand()
    assert loaded.targets_[0].setting == 2
    np.testing.assert_array_equal(loaded.targets_[0].targets_, X)


def test_unserializable_parameter_and_unknown_attribute_are_rejected(save_and_load, tmp_path):
    with pytest.raises(netlet.InputError, match="cannot hold setting"):
        save_and_load(StubEstimator(print).fit(X))
    store.write(tmp_path / "invalid", "stub", {"parameters": {}, "fitted": {"fit": 1}}, {})
    with pytest.raises(netlet.ModelFileError, match="not a fitted attribute"):
        netlet.load(tmp_path / "invalid")


def test_validate_matrix_matches_sklearn_checks():
    with pytest.raises(NotFittedError):
        StubEstimator()._validate_matrix(X)
    model = StubEstimator().fit(X)
    assert model._validate_matrix(X) is X
    assert model._validate_matrix([[1, 2]]).dtype == float
    assert np.isnan(model._validate_matrix(X * np.nan, finite=False)).all()
    for X_invalid, message in [
        (X * np.nan, "NaN"),
        (X.T, "3 features"),
        (X[:0], "0 sample"),
        (X[0], "2D array"),
    ]:
        with pytest.raises(ValueError, match=message):
            model._validate_matrix(X_invalid)


def test_validate_matrix_accepts_mixed_dtypes_and_unnamed_frames():
    mixed = pd.DataFrame({"a": [True, False], "b": [0.5, 2]})
    for frame in mixed, mixed.set_axis([0, 1], axis=1):
        np.testing.assert_array_equal(
            StubEstimator().fit(frame)._validate_matrix(frame), [[1, 0.5], [0, 2]], strict=True
        )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_validate_matrix_checks_feature_names(frame):
    table = frame({"a": X[:, 0], "b": X[:, 1]})
    model = StubEstimator().fit(table)
    np.testing.assert_array_equal(model._validate_matrix(table), X)
    with pytest.raises(ValueError, match="same order"):
        model._validate_matrix(table[["b", "a"]])
    with pytest.warns(UserWarning, match="valid feature names"):
        model._validate_matrix(X)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (netlet.ConvClassifier(filters=2, epochs=1), "flip"),
        (netlet.Autoencoder((2,), max_iter=1), "tied_weights"),
        (netlet.Autoencoder((2,), max_iter=1), "standardize"),
        (netlet.BernoulliRBM(2, n_iter=1), "centering"),
        (netlet.BernoulliRBM(2, n_iter=1), "persistent"),
        (netlet.DBN((2,), n_iter=1), "shuffle"),
    ],
)
def test_boolean_parameter_accepts_zero_and_one(estimator, name):
    is_classifier = isinstance(estimator, netlet.ConvClassifier)
    inputs = np.random.default_rng(0).random((20, 4, 4) if is_classifier else (20, 4))

    def compute_outputs(value):
        estimator.set_params(random_state=0, **{name: value}).fit(inputs, np.arange(20) % 2)
        return estimator.predict_proba(inputs) if is_classifier else estimator.transform(inputs)

    for value in 0, 1:
        np.testing.assert_array_equal(compute_outputs(value), compute_outputs(bool(value)))
    with pytest.raises(netlet.InputError, match=f"{name} must be"):
        compute_outputs(2)
