"""A pytest plugin that runs the installed scikit-learn's own tests against netlet's drop-in classes."""

import pytest
from sklearn import linear_model, neural_network

import netlet

MODULES = [
    "sklearn.neural_network.tests.test_mlp",
    "sklearn.neural_network.tests.test_rbm",
    "sklearn.linear_model.tests.test_perceptron",
]
# Maps (exception type, reason) to the tests that must fail with it. The docs list these differences.
EXPECTED_FAILURES = {
    (AttributeError, "it reads a private attribute"): [
        "test_gradient",
        "test_learning_rate_warmstart",
        "test_adaptive_learning_rate",
        "test_n_iter_no_change",
        "test_n_iter_no_change_inf",
        "test_transform",
        "test_sample_hiddens",
    ],
    (AssertionError, "the ValueError has another message"): [
        "test_nonfinite_params",
        "test_warm_start",
        "test_early_stopping_stratified",
    ],
    (AssertionError, "it expects the weights of scikit-learn's random stream"): ["test_fit_gibbs"],
    (AssertionError, "verbose shows a progress bar"): ["test_sparse_and_verbose"],
    (netlet.DivergenceError, "divergence is an error, not a model of NaN"): ["test_mlp_diverging_loss"],
    (netlet.InputError, "BernoulliRBM rejects values outside [0, 1]"): ["test_score_samples"],
}


def pytest_configure():
    for name in "MLPClassifier", "MLPRegressor", "BernoulliRBM":
        setattr(neural_network, name, getattr(netlet, name))
    linear_model.Perceptron = netlet.Perceptron


def pytest_itemcollected(item):
    for (exception, reason), names in EXPECTED_FAILURES.items():
        if item.originalname in names:
            item.add_marker(pytest.mark.xfail(reason=reason, raises=exception, strict=True))
