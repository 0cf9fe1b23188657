"""The regression losses, their parameter, and the suggestions for unknown names."""

import pickle

import naive
import numpy as np
import pytest
from scipy.special import huber
from sklearn import metrics

import netlet
from netlet import (
    LBFGS,
    SGD,
    Adam,
    Autoencoder,
    Dense,
    InputError,
    MLPRegressor,
    ModelFileError,
    Network,
    store,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
TARGETS = RNG.gamma(2, size=(300, 40)) * (RNG.random((300, 40)) < 0.8)  # includes exact zeros
WEIGHTS = RNG.uniform(0, 2, 300)

# (loss, parameter): the reference for one output, as a function of (t, y, sample_weight)
REFERENCES = {
    ("absolute_error", None): metrics.mean_absolute_error,
    ("huber", 0.3): lambda t, y, sample_weight: np.average(huber(0.3, y - t), weights=sample_weight),
    ("quantile", 0.9): lambda t, y, **options: metrics.mean_pinball_loss(t, y, alpha=0.9, **options),
    ("tweedie", 1.2): lambda t, y, **options: metrics.mean_tweedie_deviance(t, y, power=1.2, **options) / 2,
}


def build_network(loss, parameter, output_count=1, dtype="float64", input_count=3):
    layers = [Dense(output_count, "exp" if loss == "tweedie" else "identity")]
    return Network(layers, input_count, loss, loss_parameter=parameter, dtype=dtype, random_state=0)


@pytest.mark.every_width
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("output_count", [1, 40])
@pytest.mark.parametrize(("loss", "parameter"), REFERENCES)
def test_weighted_loss_matches_scikit_learn(loss, parameter, output_count, dtype, tolerance):
    net, T = build_network(loss, parameter, output_count, dtype), TARGETS[:, :output_count]
    columns = zip(T.T, net.predict(X).T.astype(float), strict=True)
    expected = sum(REFERENCES[loss, parameter](t, y, sample_weight=WEIGHTS) for t, y in columns)
    assert net.evaluate(X, T, WEIGHTS) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("output_count", [1, 19])
@pytest.mark.parametrize(("loss", "parameter"), REFERENCES)
def test_gradients_and_online_step_use_loss_parameter(loss, parameter, output_count):
    net, x, t = build_network(loss, parameter, output_count), X[:1], TARGETS[:1, :output_count]
    differences = naive.compute_finite_differences(net, x, t)
    naive.assert_all_close(net.gradients(x, t), differences, 1e-7)
    expected = [w - 0.1 * gradient for w, gradient in zip(net.get_weights(), differences, strict=True)]
    naive.assert_all_close(net.fit(x, t, SGD(0.1), batch_size=1).get_weights(), expected, 1e-7)


@pytest.mark.parametrize(
    ("optimizer", "batch_size"),
    [(SGD(0.02, schedule="linear"), 1), (Adam(0.1, schedule="linear"), 32), (LBFGS(), None)],
)
@pytest.mark.parametrize(("loss", "parameter"), REFERENCES)
def test_constant_model_converges_to_minimizer_of_loss(loss, parameter, optimizer, batch_size):
    net, zeros, t = build_network(loss, parameter, input_count=1), np.zeros((300, 1)), TARGETS[:, 0]
    net.fit(zeros, t, optimizer, batch_size=batch_size, epochs=50, sample_weight=WEIGHTS)
    reference = REFERENCES[loss, parameter]
    min_loss = min(reference(t, np.full(300, y), sample_weight=WEIGHTS) for y in np.linspace(1, 4, 16))
    assert net.evaluate(zeros, t, WEIGHTS) < 1.002 * min_loss


@pytest.mark.parametrize(("loss", "expected"), [("huber", 1.0), ("quantile", 0.5), ("tweedie", 1.5)])
def test_loss_parameter_has_conventional_default(loss, expected):
    assert build_network(loss, None).loss_parameter == expected


def test_loss_parameter_is_saved_pickled_and_validated_on_load(tmp_path):
    net = build_network("quantile", np.float32(0.75))
    net.save(path := tmp_path / "model.netlet")
    for restored in netlet.load(path), pickle.loads(pickle.dumps(net)):
        assert restored.evaluate(X, TARGETS[:, 0]) == net.evaluate(X, TARGETS[:, 0])
        assert repr(restored).endswith("loss='quantile', loss_parameter=0.75)")
    settings, arrays = net.get_state()
    store.write(path, "network", settings | {"loss_parameter": 2}, arrays)
    with pytest.raises(ModelFileError, match="loss_parameter"):
        netlet.load(path)


@pytest.mark.parametrize(
    ("loss", "parameter"),
    [
        ("huber", 0),
        ("huber", np.nan),
        ("quantile", 1),
        ("quantile", "0.5"),
        ("tweedie", 2),
        ("absolute_error", 1),
    ],
)
def test_invalid_loss_parameter_raises(loss, parameter):
    with pytest.raises(InputError, match=f"loss={loss!r}.*got.*{parameter!r}"):
        build_network(loss, parameter)


def test_tweedie_rejects_negative_targets_and_other_output_activations():
    with pytest.raises(InputError, match=">= 0"):
        build_network("tweedie", None).evaluate(X, X[:, 0])
    with pytest.raises(InputError, match="activation 'exp'"):
        Network([Dense(1, "identity")], 3, "tweedie")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mse", "squared_error"),
        ("MSELoss", "squared_error"),
        ("mae", "absolute_error"),
        ("logistic", "cross_entropy"),
        ("log_loss", "cross_entropy"),
        ("categorical_crossentropy", "cross_entropy"),
        ("pinball", "quantile"),
        ("tweedy", "tweedie"),
    ],
)
def test_unknown_loss_error_suggests_valid_name(name, expected):
    with pytest.raises(InputError, match=f"got {name!r}. Did you mean {expected!r}"):
        build_network(name, None)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("swish", "silu"),
        ("ReLU", "relu"),
        ("LeakyReLU", "leaky_relu"),
        ("linear", "identity"),
        ("sigmod", "sigmoid"),
    ],
)
def test_unknown_activation_error_suggests_valid_name(name, expected):
    with pytest.raises(InputError, match=f"got {name!r}. Did you mean {expected!r}") as error:
        Dense(1, name)
    assert len(str(error.value)) < 300


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (MLPRegressor(loss="mse"), r"Did you mean 'squared_error'\?$"),
        (MLPRegressor(activation="sigmoid"), r"Did you mean 'logistic'\?$"),
        (MLPRegressor(activation="gelu"), "got 'gelu'$"),
        (Autoencoder(code_activation="swish"), r"Did you mean 'silu'\?$"),
    ],
)
def test_estimator_error_suggests_only_equivalent_name(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(X, X[:, 0])
