"""`Network.input_gradients` compared with finite differences of `predict`."""

from dataclasses import dataclass

import numpy as np
import pytest

from netlet import (
    AvgPool2D,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    ImageInput,
    InputError,
    MaxPool2D,
    Network,
)
from netlet.kernels.activations import DEFAULT_INIT
from netlet.kernels.optimizers import GRADIENT

pytestmark = pytest.mark.every_width

ARCHITECTURES = {
    **{name: ([Dense(19, name), Dense(3, name)], (4,)) for name in DEFAULT_INIT},
    "single_unit": ([Dense(20, "tanh"), Dense(1, "sigmoid")], (1,)),
    "hidden_single_unit": ([Dense(1, "tanh"), Dense(2, "gelu")], (20,)),
    "wide": ([Dense(70, "silu"), Dense(37, "softmax")], (260,)),
    "no_parameters": ([Dropout(0.5)], (3,)),
    "batch_norm": (
        [BatchNorm(), Dense(5, "tanh"), Dropout(0.5), BatchNorm("elu"), BatchNorm("softmax")],
        (3,),
    ),
    "convolution": (
        [
            ImageInput((1, 2), (0.5, 3), shift=1, flip=True),
            Conv2D(3, 3, "leaky_relu", padding="same"),
            MaxPool2D(2),
            BatchNorm("tanh"),
            Conv2D(5, 2, "gelu"),
            AvgPool2D(2),
            Flatten(),
            Dense(3, "softmax"),
        ],
        (7, 6, 2),
    ),
    "image_output": ([Conv2D(2, 2, "silu", stride=2), MaxPool2D(2)], (9, 8, 1)),
    "activated_image_output": ([MaxPool2D(2), Conv2D(3, 2, "elu")], (6, 6, 3)),
}


def build_network(layers, input_shape, **settings):
    """Return a network whose biases and running statistics differ from their initial values."""
    net, rng = Network(layers, input_shape, random_state=0, **settings), np.random.default_rng(0)
    net.set_weights([w + rng.uniform(0, 0.5, w.shape) * (w.ndim == 1) for w in net.get_weights()])
    return net


def compute_finite_differences(net, X, step=1e-6):
    shifts = step * np.eye(X[0].size).reshape(-1, *X.shape[1:])
    return np.stack(
        [(net.predict(X + shift) - net.predict(X - shift)) / (2 * step) for shift in shifts], axis=2
    )


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_input_gradients_match_finite_differences(name):
    net = build_network(*ARCHITECTURES[name], dtype="float64")
    X = np.random.default_rng(1).normal(0, 0.3, (101, *net.input_shape))  # more rows than one pass
    expected = compute_finite_differences(net, X)
    np.testing.assert_allclose(
        net.input_gradients(X), expected, rtol=1e-6, atol=1e-7 * abs(expected).max(), strict=True
    )
    assert not net.executor.state.buffers[GRADIENT].any()


@pytest.mark.parametrize(("name", "row_count"), [("wide", 300), ("convolution", 3000)])
def test_input_gradients_are_independent_of_thread_count_and_batch(name, row_count):
    net = build_network(*ARCHITECTURES[name], dtype="float64")
    X = np.random.default_rng(1).normal(size=(row_count, *net.input_shape))
    expected = net.input_gradients(X, n_jobs=1)
    np.testing.assert_array_equal(net.input_gradients(X, n_jobs=2), expected)
    np.testing.assert_array_equal(net.input_gradients(X[-1:]), expected[-1:])


@pytest.mark.parametrize("settings", [{"backprop": "split"}, {"loss": "cross_entropy"}])
def test_input_gradients_do_not_depend_on_training_settings(settings):
    layers, X = [Dense(4, "tanh"), Dense(2, "sigmoid")], np.eye(3)
    expected = build_network(layers, 3, dtype="float64").input_gradients(X).astype("float32")
    np.testing.assert_allclose(
        build_network(layers, 3, **settings).input_gradients(X), expected, atol=1e-6, strict=True
    )


def test_input_gradients_accept_empty_input_and_reject_nan():
    net = Network([Dense(2, "relu")], 3)
    assert net.input_gradients(np.empty((0, 3))).shape == (0, 2, 3)
    with pytest.raises(InputError, match="NaN"):
        net.input_gradients([[0, np.nan, 0]])


def test_layer_without_input_gradient_raises():
    @dataclass(frozen=True)
    class FirstOnlyDense(Dense):
        must_be_first = True

    with pytest.raises(InputError, match="FirstOnlyDense computes no gradient"):
        Network([FirstOnlyDense(2, "relu")], 3).input_gradients(np.eye(3))
