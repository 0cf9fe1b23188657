import numpy as np
import pytest

from netlet import TabularRegressor


@pytest.mark.parametrize("claim_rate", [1.0, 0.1])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_mean_prediction_matches_the_mean_of_a_heavy_tailed_target(claim_rate, is_weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    y = (rng.random(2000) < claim_rate) * np.exp(0.8 * X[:, 0] + 1.6 * rng.normal(size=2000))
    weights = rng.uniform(0.2, 2, 2000) if is_weighted else None
    model = TabularRegressor(random_state=0, n_jobs=1).fit(X, y, sample_weight=weights)
    mean_prediction = np.average(model.predict(X), weights=weights)
    assert mean_prediction == pytest.approx(np.average(y, weights=weights), rel=0.03)
