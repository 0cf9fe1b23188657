"""Tests of pretraining, and of the initialization of deep networks."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator

import netlet
from netlet import DBN, Autoencoder, BernoulliRBM, InputError, MLPClassifier, MLPRegressor
from netlet.estimators.mlp import pretraining

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

_ORDER = np.random.default_rng(0).permutation(1797)
DIGITS, Y = (array[_ORDER] for array in load_digits(return_X_y=True))
X = (DIGITS / 16).astype(np.float32)
X_UNSCALED = (DIGITS + 1e4) * np.geomspace(0.01, 1000, 64)
NO_TRAINING = {"max_iter": 1, "learning_rate_init": 1e-12, "random_state": 0}


def fit_autoencoder(rows=X, **parameters):
    return Autoencoder((24, 12), max_iter=5, random_state=0, **parameters).fit(rows)


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize("rows", [X, X_UNSCALED], ids=["bounded", "raw"])
@pytest.mark.parametrize("model_type", ["autoencoder", "dbn"])
def test_pretrained_mlp_starts_with_features_of_fitted_model(model_type, rows, batch_norm):
    if model_type == "dbn":
        pretrained = DBN(
            (24, 12), visible="gaussian" if rows is X_UNSCALED else "bernoulli", n_iter=2, random_state=0
        ).fit(rows)
    else:
        pretrained = fit_autoencoder(rows, activation="logistic", code_activation="logistic")
    model = MLPClassifier(
        activation="logistic", pretrain=pretrained, batch_norm=batch_norm, batch_size=500, **NO_TRAINING
    )
    features = model.fit(rows[:500], Y[:500]).hidden_features(rows)
    np.testing.assert_allclose(features, pretrained.transform(rows), atol=2e-3)


@pytest.mark.parametrize(("activation", "min_correlation"), [("tanh", 0.999), ("relu", 0.9)])
@pytest.mark.parametrize("model_type", ["rbms", "autoencoder"])
def test_different_activation_approximates_pretrained_features(model_type, activation, min_correlation):
    if model_type == "rbms":
        first = BernoulliRBM(24, random_state=0).fit(X)
        pretrained = [first, BernoulliRBM(12, random_state=0).fit(first.transform(X))]
        expected = pretrained[1].transform(first.transform(X))
    else:
        expected, min_correlation = (pretrained := fit_autoencoder()).transform(X), 0.9
    features = (
        MLPClassifier(activation=activation, pretrain=pretrained, **NO_TRAINING).fit(X, Y).hidden_features(X)
    )
    assert np.median(np.corrcoef(features.T, expected.T).diagonal(12)) > min_correlation


@pytest.mark.parametrize("rows", [X, X_UNSCALED, sparse.csr_array(X)], ids=["bounded", "raw", "sparse"])
@pytest.mark.parametrize("pretrain", ["rbm", "autoencoder"])
def test_classifier_and_regressor_learn_after_pretraining(pretrain, rows):
    parameters = {
        "hidden_layer_sizes": (48, 32),
        "pretrain": pretrain,
        "pretrain_iter": 10,
        "random_state": 0,
    }
    classifier = MLPClassifier(max_iter=100, **parameters).fit(rows[:1400], Y[:1400])
    assert classifier.score(rows[1400:], Y[1400:]) > 0.93
    assert (
        MLPRegressor(max_iter=100, **parameters).fit(rows[:1400], Y[:1400]).score(rows[1400:], Y[1400:]) > 0.7
    )


@pytest.mark.parametrize("pretrain", ["rbm", "autoencoder"])
def test_pretraining_is_seeded_and_changes_initial_weights(pretrain):
    first, repeated, not_pretrained = (
        MLPClassifier((20, 10), pretrain=choice, pretrain_iter=2, n_jobs=n_jobs, **NO_TRAINING)
        .fit(X, Y)
        .coefs_
        for choice, n_jobs in [(pretrain, 1), (pretrain, 2), (None, 1)]
    )
    for depth in range(2):
        np.testing.assert_array_equal(first[depth], repeated[depth])
        assert not np.allclose(first[depth], not_pretrained[depth], atol=0.01)


def test_pretraining_excludes_validation_and_zero_weight_rows(monkeypatch):
    row_counts = []
    monkeypatch.setattr(
        pretraining, "train_stacked_autoencoders", lambda rows, *_: row_counts.append(len(rows)) or []
    )
    MLPClassifier(pretrain="autoencoder", early_stopping=True, **NO_TRAINING).fit(X[:1000], Y[:1000])
    MLPClassifier(pretrain="autoencoder", **NO_TRAINING).fit(X, Y, sample_weight=np.arange(len(X)) < 300)
    assert row_counts == [900, 300]


@pytest.mark.parametrize("wrap", [lambda model: model, FrozenEstimator, lambda model: [model]])
def test_fitted_pretrain_survives_clone_save_and_warm_start(tmp_path, wrap):
    pretrained = fit_autoencoder()
    before, parameters = (
        pretrained.transform(X),
        {"pretrain": wrap(pretrained), "random_state": 0, "warm_start": True},
    )
    uninterrupted = clone(MLPClassifier((24, 12, 7), max_iter=4, **parameters)).fit(X, Y)
    MLPClassifier((24, 12, 7), max_iter=2, **parameters).fit(X, Y).save(tmp_path / "model")
    np.testing.assert_array_equal(
        netlet.load(tmp_path / "model").fit(X, Y).predict_proba(X), uninterrupted.predict_proba(X)
    )
    np.testing.assert_array_equal(pretrained.transform(X), before)


def test_fit_rejects_incompatible_pretrain_and_input_dropout():
    frame = pd.DataFrame(X).add_prefix("pixel")
    pretrained, X_with_nan = fit_autoencoder(frame), np.where(np.arange(64) == 3, np.nan, X)
    for parameters, rows, message in [
        ({"pretrain": "dbn"}, X, "pretrain must be 'rbm'"),
        ({"pretrain": Autoencoder()}, X, "got an unfitted"),
        ({"pretrain": pretrained}, X[:, 1:], "expects 64 features, got 63"),
        ({"pretrain": [pretrained, pretrained]}, X, "expects 64 features, got 12"),
        ({"pretrain": pretrained}, frame.iloc[:, ::-1], "pretrain was fitted to"),
        ({"pretrain": pretrained, "hidden_layer_sizes": (24, 13)}, X, r"must begin with .* \[24, 12\]"),
        ({"pretrain": "rbm", "standardize": False}, X_with_nan, "NaN in row 0, column 3"),
        ({"input_dropout": 0.1}, sparse.csr_array(X), "requires a dense X"),
        ({"input_dropout": 0.1, "solver": "lbfgs"}, X, "solver='adam'"),
    ]:
        with pytest.raises(InputError, match=message):
            MLPClassifier(**parameters).fit(rows, Y)


def test_input_dropout_divides_weight_among_duplicate_features():
    """Least squares under dropout at the rate p gives each of k copies the weight 1 / (k + p / (1 - p))."""
    x = np.random.default_rng(0).normal(size=(4000, 1))
    model = MLPRegressor(
        hidden_layer_sizes=(), input_dropout=0.5, max_iter=150, n_iter_no_change=150, random_state=0
    )
    np.testing.assert_allclose(model.fit(np.tile(x, 3), x[:, 0]).coefs_[0], 1 / 4, atol=0.02)


@pytest.mark.parametrize(
    ("depth", "parameters"),
    [
        (20, {}),
        (20, {"activation": "tanh"}),
        (10, {"activation": "logistic"}),
        (10, {"batch_norm": True, "dropout": 0.05}),
    ],
)
def test_deep_networks_train_with_default_parameters(depth, parameters):
    model = MLPClassifier((64,) * depth, max_iter=60, random_state=0, **parameters).fit(X[:1400], Y[:1400])
    assert model.score(X[1400:], Y[1400:]) > 0.9
