"""With the same seed, the MLPs must train as those of the installed scikit-learn do."""

import inspect
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network

import netlet

RNG = np.random.default_rng(0)
X = RNG.normal(size=(230, 7)) * (RNG.random((230, 7)) < 0.6)
Z = X @ RNG.normal(size=(7, 3)) / 2
WEIGHTS = RNG.integers(4, size=230) / 2
TASKS = {
    "binary": ("MLPClassifier", {}, np.where(Z[:, 0] > 0, "yes", "no")),
    "multiclass": ("MLPClassifier", {}, Z.argmax(axis=1) * 10),
    "multilabel": ("MLPClassifier", {}, (Z > 0).astype(int)),
    "regression": ("MLPRegressor", {}, np.sin(Z[:, 0])),
    "multioutput": ("MLPRegressor", {}, Z),
    "count": ("MLPRegressor", {"loss": "poisson"}, RNG.poisson(np.exp(Z[:, 0] / 2))),
    "counts": ("MLPRegressor", {"loss": "poisson"}, RNG.poisson(np.exp(Z / 2))),
}
COMMON_PARAMETERS = {
    "hidden_layer_sizes": (37, 5),
    "batch_size": 50,
    "alpha": 0.1,
    "max_iter": 6,
    "random_state": 3,
}


def make_estimator_pair(task, **parameters):
    name, task_parameters, y = TASKS[task]
    parameters = COMMON_PARAMETERS | task_parameters | parameters
    return (
        getattr(netlet, name)(standardize=False, **parameters),
        getattr(neural_network, name)(**parameters),
        y,
    )


def assert_models_match(netlet_model, sklearn_model, rows=X, tolerance=1e-8):
    for name in (name for name in vars(sklearn_model) if name.endswith("_") and not name.startswith("_")):
        actual, expected = getattr(netlet_model, name), getattr(sklearn_model, name)
        if name in ("coefs_", "intercepts_"):
            for a, b in zip(actual, expected, strict=True):
                assert_allclose(a, b, atol=tolerance, strict=True, err_msg=name)
        elif np.asarray(expected).dtype.kind == "f":
            assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(actual, expected, strict=True, err_msg=name)
    if hasattr(sklearn_model, "classes_"):
        assert_array_equal(netlet_model.predict(rows), sklearn_model.predict(rows), strict=True)
    for method in (
        ["predict_proba", "predict_log_proba"] if hasattr(sklearn_model, "classes_") else ["predict"]
    ):
        assert_allclose(
            getattr(netlet_model, method)(rows),
            getattr(sklearn_model, method)(rows),
            atol=tolerance,
            strict=True,
        )


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_signatures_and_defaults_match_sklearn(name):
    netlet_model, sklearn_model = getattr(netlet, name), getattr(neural_network, name)
    for method in ("__init__", "fit", "partial_fit"):
        actual, expected = (
            list(inspect.signature(getattr(c, method)).parameters.values())
            for c in (netlet_model, sklearn_model)
        )
        assert [(p.name, p.kind, p.default) for p in actual[: len(expected)]] == [
            (p.name, p.kind, p.default) for p in expected
        ]
    assert {name for name in dir(sklearn_model) if not name.startswith("_")} <= set(dir(netlet_model))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("parameters", "weights", "convert"),
    [
        ({}, None, np.asarray),
        ({"solver": "sgd", "activation": "tanh"}, WEIGHTS, sparse.csc_matrix),
        ({"early_stopping": True, "learning_rate_init": 0.02, "n_iter_no_change": 1}, WEIGHTS, np.asarray),
        ({"hidden_layer_sizes": (), "shuffle": False, "early_stopping": True}, None, sparse.csr_array),
    ],
)
def test_fit_matches_sklearn_for_each_task(task, parameters, weights, convert):
    netlet_model, sklearn_model, y = make_estimator_pair(task, **parameters)
    assert_models_match(
        netlet_model.fit(convert(X), y, weights), sklearn_model.fit(convert(X), y, weights), convert(X)
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"beta_1": 0.5, "beta_2": 0.9, "epsilon": 0.01, "activation": "logistic"},
        {"solver": "sgd", "nesterovs_momentum": False, "activation": "identity"},
        {"solver": "sgd", "momentum": 0, "batch_size": 1, "shuffle": False, "max_iter": 2},
        {"solver": "sgd", "momentum": 1, "hidden_layer_sizes": 9},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2, "learning_rate_init": 0.1},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 1, "max_iter": 99},
        {"tol": 0.01, "n_iter_no_change": 2, "max_iter": 99, "batch_size": "auto"},
        {"batch_size": 999, "n_iter_no_change": np.inf},
    ],
)
def test_solvers_schedules_and_warnings_match_sklearn(parameters):
    (netlet_model, sklearn_model, y), caught = make_estimator_pair("multiclass", **parameters), []
    for model in netlet_model, sklearn_model:
        with warnings.catch_warnings(record=True) as records:
            warnings.simplefilter("always")
            model.fit(X, y)
        caught.append([warning.category for warning in records])
    assert all(map(issubclass, *caught, strict=True))
    assert_models_match(netlet_model, sklearn_model)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("task", "batch_size"), [("multioutput", 1500), ("binary", 1500), ("regression", 300)]
)
def test_wide_inputs_and_large_batches_match_sklearn(convert, task, batch_size):
    netlet_model, sklearn_model, y = make_estimator_pair(
        task, batch_size=batch_size, max_iter=2, hidden_layer_sizes=70
    )
    arguments = convert(np.tile(X, (9, 11))), np.concatenate([y] * 9), np.tile(WEIGHTS, 9)
    assert_models_match(netlet_model.fit(*arguments), sklearn_model.fit(*arguments), arguments[0])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("weights", "convert"), [(None, np.asarray), (WEIGHTS, sparse.csr_array)])
def test_lbfgs_final_loss_matches_sklearn(task, weights, convert):
    parameters = {
        "solver": "lbfgs",
        "activation": "tanh",
        "hidden_layer_sizes": 4,
        "alpha": 3,
        "max_iter": 500,
    }
    netlet_model, sklearn_model, y = make_estimator_pair(task, **parameters)
    netlet_model.fit(convert(X), y, weights), sklearn_model.fit(convert(X), y, weights)
    if task == "multioutput":  # scikit-learn's multi-output loss is inconsistent with its gradient
        assert netlet_model.loss_ == pytest.approx(sklearn_model.loss_, rel=0.1)
    else:
        assert_models_match(netlet_model, sklearn_model, tolerance=1e-5)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "multioutput"])
@pytest.mark.parametrize("parameters", [{}, {"solver": "sgd", "learning_rate": "invscaling"}])
def test_partial_fit_matches_sklearn(task, parameters):
    netlet_model, sklearn_model, y = make_estimator_pair(task, shuffle=False, **parameters)
    fit_options = {"classes": np.unique(y) if y.ndim == 1 else [0, 1, 2]} if task != "multioutput" else {}
    for model in netlet_model, sklearn_model:
        for rows in slice(0, 100), slice(100, 230), slice(5, 65):
            model.partial_fit(X[rows], y[rows], **fit_options)
    assert_models_match(netlet_model, sklearn_model)


@pytest.mark.parametrize("parameters", [{}, {"solver": "sgd", "learning_rate": "invscaling"}])
def test_training_from_assigned_weights_matches_sklearn(parameters):
    netlet_model, sklearn_model, y = make_estimator_pair(
        "regression", shuffle=False, warm_start=True, **parameters
    )
    for model in netlet_model, sklearn_model:
        model.fit(X, y)
        model.coefs_ = [np.cos(np.arange(W.size)).reshape(W.shape) / 4 for W in model.coefs_]
        model.intercepts_[0][:] = 0.1
        model.fit(X, y)
    assert_allclose(netlet_model.loss_curve_, sklearn_model.loss_curve_)
    assert_allclose(netlet_model.predict(X), sklearn_model.predict(X))


def test_float32_input_gives_sklearn_dtypes():
    netlet_model, sklearn_model, y = make_estimator_pair("multiclass")
    rows = X.astype(np.float32)
    assert_models_match(netlet_model.fit(rows, y), sklearn_model.fit(rows, y), rows, tolerance=1e-4)
    assert netlet_model.predict_proba(X).dtype == sklearn_model.predict_proba(X).dtype
