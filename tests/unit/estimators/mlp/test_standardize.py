import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from netlet import MLPClassifier, MLPRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 4))
TARGET = np.abs(X[:, 0]) + X[:, 1] - 0.5 * X[:, 2]
FAST_PARAMETERS = {"hidden_layer_sizes": 30, "max_iter": 15, "learning_rate_init": 0.01, "random_state": 0}
INPUTS = {
    "thousands": X * 1000 + 3000,
    "near 1e9": X + 1e9,
    "tiny": X * 1e-9,
    "mixed": X * [1e-5, 1e6, 1, 1] + [0, 0, 1e9, 0],
    "single precision": (X * 100 + 1e6).astype(np.float32),
}
TARGETS = {"prices": TARGET * 1e5 + 3e5, "near 1e9": TARGET + 1e9, "tiny": TARGET * 1e-6}


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
@pytest.mark.parametrize("inputs", INPUTS)
def test_badly_scaled_data_is_learned(inputs, solver):
    rows, y = INPUTS[inputs], np.column_stack([*TARGETS.values(), TARGET])
    model = MLPRegressor(solver=solver, **FAST_PARAMETERS).fit(rows, y)
    assert model.score(rows, y) > 0.95
    (W1, W2), (b1, b2) = model.coefs_, model.intercepts_
    assert_allclose(
        (np.maximum(rows @ W1 + b1, 0) @ W2 + b2 - model.predict(rows)) / y.std(axis=0), 0, atol=1e-4
    )


@pytest.mark.parametrize("scale", [1e4, 1e-5])
def test_sparse_inputs_and_poisson_targets_are_scaled_but_not_centered(scale):
    rows, y = sparse.csr_array(X * (X > 0) * scale), np.exp(np.maximum(X[:, 0], 0) / 2) * scale
    model = MLPRegressor("poisson", **FAST_PARAMETERS).fit(rows, y)
    assert model.score(rows, y) > 0.95
    assert not model._model.input_scaler.center.any()
    assert not model._model.target_scaler.center.any()


@pytest.mark.parametrize("rows", [X, X * 3 + 2, X > 2, RNG.random(X.shape), X * [1, 1, 0, 1e-3]])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_auto_does_not_scale_data_of_order_one(rows, method):
    auto, unscaled = (
        MLPRegressor(standardize=mode, **FAST_PARAMETERS | {"max_iter": 1}) for mode in ("auto", False)
    )
    assert_array_equal(*(getattr(model, method)(rows, TARGET).predict(rows) for model in (auto, unscaled)))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("offset", "std"), [(9, 0.01), (0.5, 1e-4), (-1e6, 0.01), (8, 0.2), (0.01, 1e-6)])
def test_low_variance_target_is_learned(offset, std, method):
    model, y = MLPRegressor(**FAST_PARAMETERS), offset + std * TARGET
    for _ in range(1 if method == "fit" else 15):
        getattr(model, method)(X, y)
    assert model.score(X, y) > 0.95


@pytest.mark.filterwarnings("ignore:Maximum iterations")
@pytest.mark.parametrize(("offset", "std"), [(9, 1), (2, 0.1)])
def test_short_training_learns_target_with_offset(offset, std):
    y = offset + std * (TARGET - TARGET.mean())
    assert MLPRegressor(random_state=0).fit(X[:200], y[:200]).score(X, y) > 0.9


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("scale", [1e-2, 1e-3, 1e-6])
def test_small_feature_is_rescaled_only_if_informative(scale, method):
    rows = X * [scale, 1, 1, scale]
    for model, y in (MLPRegressor(**FAST_PARAMETERS), TARGET), (MLPClassifier(**FAST_PARAMETERS), TARGET > 1):
        fit_options = {"classes": [False, True]} if y.dtype == bool and method != "fit" else {}
        for _ in range(1 if method == "fit" else 15):
            getattr(model, method)(rows, y, **fit_options)
        assert model.score(rows, y) > 0.95
        assert_array_equal(model._model.input_scaler.factor[1:], 1)


@pytest.mark.parametrize("offset", [0, 1e-3, 7, 1e9])
@pytest.mark.parametrize("noise", [0 * X[:, 3], 1e-9 * X[:, 3], 1e-6 * (np.arange(2000) == 5)])
def test_nearly_constant_feature_is_not_rescaled(offset, noise):
    rows = np.column_stack([X * 1000, offset + noise])
    model = MLPRegressor(**FAST_PARAMETERS | {"max_iter": 1}).fit(rows, TARGET)
    assert_allclose(model.predict(rows + np.eye(5)[4] * 0.01), model.predict(rows), atol=0.05)


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_loss_is_reported_in_target_units(loss, outputs, solver):
    y = np.squeeze(np.exp(X[:, :outputs] / 2) * [1e5, 1e3][:outputs])
    model = MLPRegressor(loss, solver=solver, alpha=0, **FAST_PARAMETERS | {"learning_rate_init": 1e-12}).fit(
        X, y
    )
    P = model.predict(X)
    terms = (y * np.log(y / P) - y + P) * outputs if loss == "poisson" else (y - P) ** 2 / 2
    assert model.loss_ == pytest.approx(terms.mean())


def test_alpha_and_tol_apply_to_scaled_data():
    parameters = FAST_PARAMETERS | {"alpha": 3, "tol": 0.01, "max_iter": 99, "n_iter_no_change": 2}
    small, large = (MLPRegressor(**parameters).fit(X * s, TARGET * s) for s in (100, 1e6))
    assert_allclose(large.loss_curve_, np.multiply(small.loss_curve_, 1e8))
    assert large.best_loss_ == min(large.loss_curve_)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize(("hidden_sizes", "initial_row_count"), [((), 50), ((8, 8), 50), (8, 1)])
def test_scaler_update_preserves_predictions(loss, hidden_sizes, initial_row_count):
    model, y = MLPRegressor(loss, hidden_sizes, random_state=0), np.exp(TARGET / 4)
    before = (
        model.partial_fit(X[:initial_row_count] * 200, y[:initial_row_count])
        .set_params(learning_rate_init=1e-30)
        .predict(X)
    )
    for rows, scale in (X * 30 + 50, 1e3), (X[:1] * 1e3, 1e6), (sparse.csr_array(X), 1):
        factor = model._model.input_scaler.factor.copy()
        assert_allclose(model.partial_fit(rows, y[: rows.shape[0]] * scale).predict(X), before, atol=1e-8)
        assert (model._model.input_scaler.factor != factor).all()
    assert_allclose(model.set_params(standardize=False).partial_fit(X, y).predict(X), before, atol=1e-8)


@pytest.mark.parametrize(("inputs", "targets"), list(zip(INPUTS, [*TARGETS, "prices", None], strict=True)))
def test_partial_fit_learns_from_single_rows(inputs, targets):
    rows, y = INPUTS[inputs].copy(), TARGETS[targets] if targets else TARGET > 1
    rows[:3, 0] *= inputs != "thousands"  # a feature may be zero in the first rows
    model, fit_options = (MLPRegressor, {}) if targets else (MLPClassifier, {"classes": [False, True]})
    model = model(random_state=0)
    for i in range(1000):
        model.partial_fit(rows[i : i + 1], y[i : i + 1], **fit_options)
    assert model.score(rows[1000:], y[1000:]) > 0.85
