from dataclasses import dataclass

import numpy as np
import pytest

import netlet
from netlet import (
    Autoencoder,
    BatchNorm,
    Conv2D,
    Dense,
    Flatten,
    InputError,
    MaxPool2D,
    ModelFileError,
    Network,
    extend,
)
from netlet.kernels import activations, compiler, losses
from netlet.network.layers import base
from netlet.network.losses import LOSS_REGISTRY

RNG = np.random.default_rng(0)
X, IMAGES = RNG.normal(size=(40, 300)), RNG.normal(size=(6, 6, 6, 2))


def custom_tanh(z):
    return activations.tanh(z)


@pytest.fixture(autouse=True)
def restore_registries():
    registries = (
        activations.ELEMENTWISE_ACTIVATIONS,
        activations.DEFAULT_INIT,
        base.LAYER_REGISTRY,
        LOSS_REGISTRY,
    )
    extend.register_activation(lambda z: z.op("Tanh"), is_monotonic=True)(custom_tanh)
    yield
    for registry in registries:
        for name in "custom_tanh", "scaled", "reciprocal", "CustomIdentity", "custom_huber", "relative_error":
            registry.pop(name, None)


@pytest.mark.parametrize(
    ("create_layers", "inputs", "backprop"),
    [
        (lambda name: [Dense(5, name), Dense(20, name), Dense(1, name)], X, "exact"),
        (lambda name: [Dense(5, name), Dense(1, name)], X[:, :3], "split"),
        (lambda name: [Dense(5, "identity"), BatchNorm(name), Dense(1, "identity")], X[:, :3], "exact"),
        (
            lambda name: [Conv2D(3, 2, name), Conv2D(3, 2, name), MaxPool2D(2), Flatten(), Dense(1, name)],
            IMAGES,
            "exact",
        ),
    ],
    ids=["dense", "split", "batch_norm", "conv"],
)
def test_custom_activation_matches_equivalent_built_in_one(create_layers, inputs, backprop):
    targets = np.linspace(-1, 1, len(inputs))
    expected, actual = (
        Network(create_layers(name), inputs.shape[1:], backprop=backprop, dtype="float64", random_state=0)
        for name in ("tanh", "custom_tanh")
    )
    for network in expected, actual:
        network.fit(inputs, targets, optimizer=netlet.SGD(0.01), batch_size=4, epochs=2)
    for actual_weights, expected_weights in zip(actual.get_weights(), expected.get_weights(), strict=True):
        np.testing.assert_allclose(actual_weights, expected_weights, atol=1e-10)
    np.testing.assert_allclose(actual.predict(inputs), expected.predict(inputs), atol=1e-10)


def test_tied_autoencoder_applies_custom_activation():
    expected, actual = (
        Autoencoder((6, 2), activation=name, tied_weights=True, max_iter=3, random_state=0).fit(X[:, :8])
        for name in ("tanh", "custom_tanh")
    )
    np.testing.assert_allclose(actual.reconstruct(X[:, :8]), expected.reconstruct(X[:, :8]), atol=1e-5)


def predict_with_activation(name, inputs):
    network = Network([Dense(1, name, bias=False), Dense(1, "identity", bias=False)], 1, dtype="float64")
    network.set_weights([np.ones((1, 1))] * 2)
    return network.predict(inputs)


def test_redefined_activation_runs_new_code_and_bypasses_disk_cache(monkeypatch):
    inputs = np.array([[1.0], [2.0]])
    predict_with_activation("custom_tanh", inputs)  # loads the built-in kernels
    monkeypatch.setattr(compiler, "KernelCacheFile", lambda path: pytest.fail(f"{path} was cached"))
    for factor in 2.0, 3.0:

        @extend.register_activation(lambda z: z)
        def scaled(z, factor=factor):
            return z * factor, extend.splat(factor, z)

        np.testing.assert_array_equal(predict_with_activation("scaled", inputs), factor * inputs)
    assert "scaled" not in activations.ACTIVATION_CODES


def test_activation_that_is_infinite_at_zero_does_not_corrupt_padding():
    @extend.register_activation(lambda z: z.op("Reciprocal"))
    def reciprocal(z):
        return 1.0 / z, -1.0 / (z * z)

    np.testing.assert_array_equal(predict_with_activation("reciprocal", np.array([[4.0]])), [[0.25]])


def test_load_without_extension_names_it_and_says_to_import_it(tmp_path):
    @extend.register_layer
    @dataclass(frozen=True)
    class CustomIdentity(extend.Layer):
        def build(self, program, x, *blocks):
            return x

    Network([Dense(2, "custom_tanh"), CustomIdentity()], 3).save(path := tmp_path / "model.netlet")
    assert netlet.load(path).layers == (Dense(2, "custom_tanh"), CustomIdentity())
    del base.LAYER_REGISTRY["CustomIdentity"]
    with pytest.raises(ModelFileError, match=r"'CustomIdentity'.*import"):
        netlet.load(path)
    del activations.DEFAULT_INIT["custom_tanh"]
    with pytest.raises(ModelFileError, match=r"'custom_tanh'.*import"):
        netlet.load(path)


def test_registering_built_in_name_raises():
    with pytest.raises(InputError, match="'relu': that name is built in"):
        extend.register_activation(lambda z: z)(activations.relu)
    with pytest.raises(InputError, match="'Dense': that name is built in"):
        extend.register_layer(type("Dense", (extend.Layer,), {}))


def custom_huber(y, t, delta=2.0):
    return losses.huber(y, t, delta)


@pytest.mark.parametrize(("output_count", "parameter", "batch_size"), [(1, None, 1), (19, 0.3, 8)])
def test_custom_loss_matches_equivalent_built_in_one(output_count, parameter, batch_size):
    extend.register_loss(custom_huber)
    layers, inputs, targets = (
        [Dense(5, "tanh"), Dense(output_count, "silu")],
        X[:, :3],
        3 * X[:, -output_count:],
    )
    expected, actual = (
        Network(layers, 3, name, loss_parameter=value, dtype="float64", random_state=0)
        for name, value in [("huber", parameter or 2.0), ("custom_huber", parameter)]
    )
    for network in expected, actual:
        network.fit(inputs, targets, netlet.SGD(0.01), batch_size=batch_size, sample_weight=abs(X[:, 5]))
    np.testing.assert_allclose(actual.history.loss, expected.history.loss, atol=1e-10)
    np.testing.assert_allclose(actual.predict(inputs), expected.predict(inputs), atol=1e-10)


def test_custom_loss_that_is_infinite_in_padding_trains_and_validates_targets():
    @extend.register_loss(target_range=(1, 9))
    def relative_error(y, t):
        return (y / t - 1.0) * (y / t - 1.0), 2.0 * (y / t - 1.0) / t

    network = Network([Dense(1, "identity")], 1, "relative_error", dtype="float64")
    network.fit([0, 0], [1, 2], netlet.LBFGS())
    assert network.predict([0]).item() == pytest.approx(1.2)  # Σ (1 / t) / Σ (1 / t²)
    with pytest.raises(InputError, match=r"numbers in \[1, 9\]"):
        network.evaluate([0], [0])


def test_model_with_custom_loss_loads_only_if_it_is_registered(tmp_path):
    extend.register_loss(custom_huber)
    Network([Dense(1, "identity")], 3, "custom_huber", loss_parameter=-4).save(
        path := tmp_path / "model.netlet"
    )
    assert netlet.load(path).loss_parameter == -4
    del LOSS_REGISTRY["custom_huber"]
    with pytest.raises(ModelFileError, match=r"'custom_huber'.*import"):
        netlet.load(path)


def test_registering_loss_with_built_in_name_or_invalid_signature_raises():
    with pytest.raises(InputError, match="'huber': that name is built in"):
        extend.register_loss(losses.huber)
    with pytest.raises(InputError, match="numeric default"):
        extend.register_loss(lambda y, t, delta: (y, t))


def test_input_gradients_include_derivative_of_custom_activation():
    expected, actual = (
        Network([Dense(5, name), Dense(2, name)], 3, dtype="float64", random_state=0).input_gradients(
            X[:, :3]
        )
        for name in ("tanh", "custom_tanh")
    )
    np.testing.assert_allclose(actual, expected, atol=1e-12)
