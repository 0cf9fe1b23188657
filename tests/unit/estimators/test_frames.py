"""No estimator matches columns by position when both sides have names, and labels stay exact."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netlet
from netlet.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::netlet.NetletWarning")

RNG = np.random.default_rng(0)
X = RNG.integers(2, size=(60, 3)).astype(float)
Y = X[:, 0].astype(int)
LABELS = {
    "strings": ["a", "b", "c"],
    "integers": [2022, 2023, 2024],
    "default": range(3),
    "shuffled range": [2, 0, 1],
    "multi-level": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
}
CONTAINERS = [
    lambda frame: frame,
    pa.RecordBatch.from_pandas,
    lambda frame: pl.from_arrow(pa.table(frame)).lazy(),
    lambda frame: frame.rename(columns=str).to_records(index=False) if frame.columns.nlevels == 1 else frame,
    lambda frame: frame.iloc[0],
]
ARRAY_ESTIMATORS = {
    "mlp": (lambda: netlet.MLPClassifier(max_iter=2, random_state=0), "predict_proba"),
    "perceptron": (netlet.Perceptron, "decision_function"),
    "autoencoder": (lambda: netlet.Autoencoder(max_iter=2, random_state=0), "transform"),
    "rbm": (lambda: netlet.BernoulliRBM(2, n_iter=1, random_state=0), "transform"),
    "hopfield": (netlet.Hopfield, "energy"),
}


def make_network():
    return netlet.Network([netlet.Dense(1, "identity")], 3, random_state=0)


def make_tabular(estimator_class=netlet.TabularRegressor):
    return estimator_class(n_networks=1, n_jobs=1, random_state=0)


def reload_model(model, directory):
    model.save(directory / "model")
    return netlet.load(directory / "model")


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("make_model", [make_tabular, make_network])
def test_reordered_frame_is_matched_by_name(make_model, labels, tmp_path):
    frame = pd.DataFrame(X, columns=LABELS[labels])
    model = reload_model(make_model().fit(frame, Y), tmp_path)
    expected = model.predict(X)
    for order in ([0, 1, 2], [1, 2, 0], [2, 1, 0]):
        for make_container in CONTAINERS:
            actual = model.predict(make_container(frame.iloc[:, order]))
            assert_allclose(actual, expected[: len(actual)], atol=1e-6)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("name", ARRAY_ESTIMATORS)
def test_array_estimator_rejects_reordered_frame(name, labels, tmp_path):
    (make_model, method), frame = ARRAY_ESTIMATORS[name], pd.DataFrame(X, columns=LABELS[labels])
    apply = getattr(reload_model(make_model().fit(frame, Y), tmp_path), method)
    expected = apply(frame)
    for make_container in CONTAINERS:
        actual = np.atleast_1d(apply(make_container(frame)))
        assert_allclose(actual, expected[: len(actual)])
        with pytest.raises(ValueError, match="feature names should match"):
            apply(make_container(frame.iloc[:, [1, 2, 0]]))


@pytest.mark.parametrize("make_model", [make_tabular, make_network, netlet.Perceptron])
def test_model_fitted_to_array_matches_frame_by_position(make_model):
    model = make_model().fit(X, Y)
    assert_array_equal(model.predict(pd.DataFrame(X, columns=[2, 1, 0])), model.predict(X))


def test_network_matches_validation_frame_by_name():
    frame = pd.DataFrame(X, columns=LABELS["strings"])
    network = make_network().fit(frame, Y, validation=(frame.iloc[:, ::-1], Y))
    assert network.history.validation_loss == pytest.approx([network.evaluate(X, Y)])


def test_tabular_model_reads_masked_values_as_missing():
    mask = np.arange(X.size).reshape(X.shape) % 7 == 0
    masked_X, masked_y = (np.ma.array(np.where(m, -9999, a), mask=m) for a, m in [(X, mask), (Y, mask[:, 1])])
    filled_X, filled_y = masked_X.filled(np.nan), np.where(mask[:, 1], np.nan, Y)
    expected = make_tabular().fit(filled_X, filled_y).predict(filled_X)
    assert_array_equal(make_tabular().fit(masked_X, masked_y).predict(masked_X), expected)
    with pytest.raises(netlet.InputError, match="sample_weight has masked elements"):
        make_tabular().fit(X, Y, sample_weight=masked_y)


@pytest.mark.parametrize("name", ["mlp", "perceptron"])
def test_array_estimator_rejects_masked_values(name):
    model, masked = ARRAY_ESTIMATORS[name][0](), np.ma.masked_equal(Y, 1)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.ma.masked_equal(X, 1), Y)
    with pytest.raises(netlet.InputError, match="y has masked elements"):
        model.fit(X, masked)
    with pytest.raises(netlet.InputError, match="sample_weight has masked elements"):
        model.fit(X, Y, sample_weight=masked)


def test_hopfield_recalls_masked_values_as_missing():
    model = netlet.Hopfield(random_state=0).fit([[1, 1, 1, 1, 0]])
    assert model.recall(np.ma.masked_equal([1, 9, 9, 1, 0], 9)).tolist() == [1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("classes", "convert_labels"),
    [
        ([2**63 + 1, 2**63 + 2], lambda labels: np.array(labels, np.uint64)),
        ([1, 2**63 + 1], list),
        ([2**53, 2**53 + 1], lambda labels: list(map(Decimal, labels))),
        ([-1, 2**100 + 1], pd.Series),
    ],
)
def test_large_integer_labels_stay_exact(classes, convert_labels, tmp_path, capsys):
    labels, frame = [classes[code] for code in Y], pd.DataFrame(X, columns=LABELS["strings"])
    y = convert_labels(labels)
    model = reload_model(make_tabular(netlet.TabularClassifier).fit(frame, y), tmp_path)
    assert model.classes_.tolist() == classes
    assert model.predict(frame).tolist() == labels
    assert model.score(frame, y) == model.evaluate(frame, y)["accuracy"] == 1

    frame.assign(y=list(map(str, labels))).to_csv(tmp_path / "rows.csv", index=False)
    paths = [str(tmp_path / "model"), str(tmp_path / "rows.csv")]
    with pytest.raises(SystemExit):
        main(["predict", *paths])
    lines = capsys.readouterr().out.splitlines()
    assert [int(line.split(",")[0]) for line in lines[1:]] == labels
    with pytest.raises(SystemExit):
        main(["evaluate", *paths, "--target", "y", "--json"])
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1


@pytest.mark.parametrize("name", ["mlp", "perceptron"])
def test_array_classifier_keeps_large_integer_labels(name, tmp_path):
    classes = [1, 2**63 + 1]
    model = ARRAY_ESTIMATORS[name][0]().fit(X, [classes[code] for code in Y])
    assert reload_model(model, tmp_path).classes_.tolist() == classes
