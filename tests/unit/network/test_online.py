"""Blocked online SGD compared with a row-by-row loop."""

import naive
import numpy as np
import pytest

from netlet import SGD, Dense, Network
from netlet.kernels.activations import ACTIVATION_CODES
from netlet.network.losses import LOSS_REGISTRY

LOSS_ACTIVATION_PAIRS = [
    ("squared_error", "sigmoid"),
    *(
        (loss, activation or "identity")
        for loss, definition in LOSS_REGISTRY.items()
        for activation in definition.codes
    ),
]


@pytest.mark.every_width
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-11)])
@pytest.mark.parametrize("seed", range(50))
def test_online_sgd_matches_row_by_row_loop_on_random_networks(seed, dtype, tolerance):
    rng = np.random.default_rng(seed)
    loss, output_activation = LOSS_ACTIVATION_PAIRS[seed % len(LOSS_ACTIVATION_PAIRS)]
    split = seed % 5 < 2
    input_count, row_count, output_count, *hidden_sizes = np.exp(
        rng.uniform([0, 0, 0.7, *[0] * (seed % 4)], 4.7 if seed < 30 else 2)
    ).astype(int)
    hidden_activations = [
        name for name in ACTIVATION_CODES if name != "exp" and ("relu" not in name or dtype == "float64")
    ]
    layers = [
        Dense(units, str(rng.choice(hidden_activations)), bias=rng.random() < 0.6) for units in hidden_sizes
    ]
    layers.append(Dense(output_count, output_activation, bias=rng.random() < 0.6))
    net = Network(
        layers, input_count, loss, backprop="split" if split else "exact", dtype=dtype, random_state=seed
    )
    X, T = (
        rng.normal(size=(row_count, input_count)) / input_count**0.5,
        rng.dirichlet(np.ones(output_count), row_count),
    )
    fit_targets = T
    weights = rng.uniform(0, 2, row_count)
    optimizer = SGD(0.005, schedule=["constant", "linear"][seed % 2])
    if output_activation == "softmax" and seed % 2:
        fit_targets = T.argmax(axis=1)
        T = np.eye(output_count)[fit_targets]

    expected, losses = [w.astype(float) for w in net.get_weights()], []
    for step, rate in enumerate(optimizer.compute_learning_rates(np.arange(2 * row_count), 2 * row_count)):
        x, t, weight = (
            X[step % row_count, None],
            T[step % row_count, None],
            weights[step % row_count] / weights.mean(),
        )
        losses.append(
            weight
            * naive.compute_row_losses(loss, output_activation, naive.forward(layers, expected, x)[1][-1], t)
        )
        gradients = naive.compute_gradients(layers, expected, x, t, loss, split, weight)
        expected = [w - rate * g for w, g in zip(expected, gradients, strict=True)]

    net.fit(X, fit_targets, optimizer=optimizer, batch_size=1, epochs=2, shuffle=False, sample_weight=weights)
    naive.assert_all_close(
        [*net.get_weights(), net.history.loss],
        [*expected, np.reshape(losses, (2, -1)).mean(axis=1)],
        tolerance,
    )


@pytest.fixture(params=[4, 27])
def units(request):
    """A layer width for the single-vector kernels, if the CPU has enough lanes, and one for the blocked."""
    return request.param


def fit_network(units, row_count=100, **settings):
    X = np.random.default_rng(0).normal(size=(row_count, 6))
    net = Network([Dense(units, "tanh"), Dense(6, "identity")], 6, random_state=0)
    return net.fit(X, X, **{"optimizer": SGD(0.01), "batch_size": 1, "shuffle": False} | settings)


@pytest.mark.parametrize("interval", [1, 7, 16, 45])
def test_callback_inside_block_sees_current_weights_and_does_not_change_result(units, interval):
    weights_by_step = {}
    with_callback = fit_network(
        units,
        callback=lambda net, step: weights_by_step.update({step: net.get_weights()}),
        callback_every=interval,
    )
    naive.assert_bitwise_equal(with_callback.get_weights(), fit_network(units).get_weights())
    assert with_callback.history == fit_network(units).history
    assert list(weights_by_step) == list(range(interval, 101, interval))
    naive.assert_bitwise_equal(
        weights_by_step[2 * interval], fit_network(units, row_count=2 * interval).get_weights()
    )


def test_weights_set_by_callback_inside_block_are_kept(units):
    def zero_weights_at_step_5(net, step):
        net.set_weights([w * (step != 5) for w in net.get_weights()])

    W1, b1, W2, b2 = fit_network(units, callback=zero_weights_at_step_5, callback_every=5).get_weights()
    assert not np.concatenate(
        [W1, b1, W2], axis=None
    ).any()  # zero is a saddle point: only the last bias moves
    assert b2.all()


def test_scheduled_training_is_independent_of_slice_boundaries(units):
    settings = {"row_count": 1001, "epochs": 40, "optimizer": SGD(0.01, schedule="cosine")}
    with_callback = fit_network(units, callback=lambda net, step: None, callback_every=999, **settings)
    naive.assert_bitwise_equal(with_callback.get_weights(), fit_network(units, **settings).get_weights())
