import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import sklearn
import sklearn_plugin
from sklearn import neural_network
from sklearn.base import clone
from sklearn.datasets import make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import netlet

X, y = make_regression(60, 4, noise=0.5, random_state=0)
y /= y.std()


def test_drop_in_classes_pass_sklearn_test_suite(tmp_path):
    paths = [str(Path(sklearn_plugin.__file__).parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "sklearn_plugin", "--pyargs", *sklearn_plugin.MODULES],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:]
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) >= 78


@pytest.mark.parametrize("limit_name", ["max_fun", "max_iter"])
def test_lbfgs_warns_at_same_limits_as_sklearn(limit_name):
    """Sweep the limit across the iteration at which the linear network converges."""
    outcomes = {netlet: [], neural_network: []}
    for limit in range(1, 20):
        for library, results in outcomes.items():
            settings = {"solver": "lbfgs", "activation": "identity", "tol": 0, "random_state": 1}
            with warnings.catch_warnings(record=True, action="always") as caught:
                model = library.MLPRegressor(hidden_layer_sizes=50, **settings, **{limit_name: limit})
                model.fit(X, y)
            results.append((model.n_iter_, any(issubclass(w.category, ConvergenceWarning) for w in caught)))
    assert outcomes[netlet] == outcomes[neural_network]
    assert {warned for _, warned in outcomes[netlet]} == {True, False}


@pytest.mark.filterwarnings("ignore::netlet.NetletWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        netlet.MLPRegressor(max_iter=3, random_state=0),
        netlet.MLPClassifier(max_iter=3, random_state=0),
        netlet.Perceptron(),
        netlet.TabularRegressor(n_networks=1, random_state=0),
        netlet.TabularClassifier(n_networks=1, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_pipeline_routes_sample_weight_without_explicit_request(estimator):
    labels, weights = (y > 0).astype(int), np.arange(len(y)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(clone(estimator)).fit(X, labels, sample_weight=weights)
        score = pipeline.score(X, labels, sample_weight=weights)
    expected = clone(estimator).fit(X, labels, sample_weight=weights)
    assert np.array_equal(pipeline.predict(X), expected.predict(X))
    assert score == expected.score(X, labels, sample_weight=weights)
