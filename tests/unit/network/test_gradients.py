"""Outputs, losses and gradients compared with NumPy and finite differences."""

import naive
import numpy as np
import pytest

from netlet import SGD, BatchNorm, Dense, Dropout, Network
from netlet.kernels.activations import DEFAULT_INIT, ELEMENTWISE_ACTIVATIONS
from netlet.network.losses import LOSS_REGISTRY

pytestmark = pytest.mark.every_width

LOSS_ACTIVATION_PAIRS = [
    *(("squared_error", activation) for activation in DEFAULT_INIT),
    *(
        (loss, activation or "silu")
        for loss, definition in LOSS_REGISTRY.items()
        for activation in definition.codes
        if loss != "squared_error"
    ),
]


def make_problem(layers, input_count, row_count, loss="squared_error", seed=0, **settings):
    """Return a network with nonzero biases, random X and random targets."""
    rng = np.random.default_rng(seed)
    net = Network(layers, input_count, loss, random_state=seed, **{"dtype": "float64"} | settings)
    net.set_weights([w + rng.uniform(0, 0.3, w.shape) * (w.ndim == 1) for w in net.get_weights()])
    return net, rng.normal(size=(row_count, input_count)), rng.dirichlet(np.ones(net.output_shape), row_count)


@pytest.mark.parametrize("activation", DEFAULT_INIT)
def test_hidden_activation_matches_finite_differences(activation):
    net, X, T = make_problem([Dense(4, "tanh"), Dense(5, activation), Dense(2, "identity")], 3, 7)
    naive.assert_all_close(net.gradients(X, T), naive.compute_finite_differences(net, X, T), 1e-7)


@pytest.mark.parametrize("output_count", [3, 19])
@pytest.mark.parametrize(("loss", "activation"), LOSS_ACTIVATION_PAIRS)
def test_loss_matches_its_formula_and_finite_differences(loss, activation, output_count):
    net, X, T = make_problem([Dense(4, "tanh"), Dense(output_count, activation)], 3, 21, loss)
    weights = np.linspace(0, 3, len(X))
    Y = naive.forward(net.layers, net.get_weights(), X)[1][-1]
    expected = np.average(naive.compute_row_losses(loss, activation, Y, T), weights=weights)
    assert net.evaluate(X, T, weights) == pytest.approx(expected, rel=1e-12)
    differences = naive.compute_finite_differences(net, X, T, sample_weight=weights)
    naive.assert_all_close(net.gradients(X, T, weights), differences, 1e-7)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "inserted_layers",
    [
        [BatchNorm()],
        [BatchNorm("silu"), Dropout(0.3)],
        [BatchNorm("softmax")],
        [Dropout(0.3), Dropout(0.2), BatchNorm()],
        [Dense(4, "softmax"), Dropout(0.3)],
        [Dense(4, "identity", bias=False), Dropout(0.5)],
    ],
)
@pytest.mark.parametrize("insert_index", [0, 1, 2])
def test_dropout_and_batch_norm_match_finite_differences(inserted_layers, insert_index, training):
    layers = [Dense(4, "tanh"), Dense(3, "sigmoid")]
    net, X, T = make_problem([*layers[:insert_index], *inserted_layers, *layers[insert_index:]], 3, 9)
    differences = naive.compute_finite_differences(net, X, T, training=training)
    naive.assert_all_close(net.gradients(X, T, training=training), differences, 1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("seed", range(25))
def test_random_dense_networks_match_numpy(seed, dtype, tolerance):
    rng = np.random.default_rng(seed)
    input_count, row_count, *sizes = np.exp(rng.uniform(0, [5.5, 7.5, *[5.5] * rng.integers(1, 4)])).astype(
        int
    )
    names = [name for name in DEFAULT_INIT if name != "exp"]
    layers = [Dense(units, str(rng.choice(names)), bias=rng.random() < 0.7) for units in sizes]
    net, X, T = make_problem(layers, input_count, row_count, seed=seed, dtype=dtype)
    outputs = naive.forward(layers, net.get_weights(), X)[1][1:]
    naive.assert_all_close([*net.activations(X), net.predict(X)], [*outputs, outputs[-1]], tolerance)
    naive.assert_all_close(
        net.gradients(X, T), naive.compute_gradients(layers, net.get_weights(), X, T), tolerance
    )


@pytest.mark.parametrize("class_count", [3, 19])
def test_class_indices_and_one_hot_targets_give_identical_gradients(class_count):
    net, X, _ = make_problem([Dense(class_count, "softmax")], 3, 50, "cross_entropy")
    labels = np.arange(50) % class_count
    naive.assert_bitwise_equal(net.gradients(X, labels), net.gradients(X, np.eye(class_count)[labels]))


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_cross_entropy_does_not_overflow(activation):
    net = Network([Dense(2, activation, bias=False)], 1, "cross_entropy")
    net.set_weights([[[1e4, -1e4]]])
    assert net.evaluate([[1.0]], [[0, 1]]) == pytest.approx(2e4)
    assert net.predict([[1.0]]).tolist() == [[1, 0]]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
@pytest.mark.parametrize("activation", [name for name in DEFAULT_INIT if name != "softmax"])
def test_activation_is_accurate_over_its_range(activation, dtype, tolerance):
    net = Network([Dense(1, activation, bias=False)], 1, dtype=dtype)
    net.set_weights([[[1]]])
    z = np.geomspace(1e-20, 80, 2000).astype(dtype)
    z = np.concatenate([-z, [0], z]).astype(dtype)[:, None]
    if activation == "gelu":  # below -3, its condition number, about |z|³ / 5, amplifies rounding errors
        z = z[z[:, 0] > -3]
    np.testing.assert_allclose(net.predict(z), naive.ACTIVATIONS[activation][0](z.astype(float)), tolerance)


@pytest.mark.parametrize("activation", ELEMENTWISE_ACTIVATIONS)
def test_activation_is_monotonic_flag_matches_its_values(activation):
    y = naive.ACTIVATIONS[activation][0](np.linspace(-9, 9, 999))
    assert ELEMENTWISE_ACTIVATIONS[activation].is_monotonic == (np.diff(y) >= 0).all()


def test_prediction_of_a_row_is_independent_of_its_batch():
    net, X, _ = make_problem([Dense(70, "silu"), Dense(11, "softmax")], 45, 333, dtype="float32")
    batch_output = net.predict(X)
    naive.assert_bitwise_equal([np.vstack([net.predict(X[i : i + 1]) for i in range(333)])], [batch_output])
    naive.assert_bitwise_equal([net.predict(X[::-1])[::-1]], [batch_output])


@pytest.mark.parametrize("row_count", [1, 2, 75])
@pytest.mark.parametrize("bias", [True, False])
def test_sgd_step_with_single_unit_layers_matches_finite_differences(row_count, bias):
    rng = np.random.default_rng(row_count)
    X, T = rng.normal(size=(row_count, 19)), rng.normal(size=(row_count, 1))
    layers = [
        Dense(1, "tanh", bias),
        Dense(35, "sigmoid"),
        Dense(20, "tanh", bias),
        Dense(1, "softplus", bias),
    ]
    net = Network(layers, 19, dtype="float64", random_state=0)
    initial_weights = net.get_weights()
    gradients = naive.compute_finite_differences(net, X, T)
    net.fit(X, T, SGD(0.5, momentum=0.5), batch_size=row_count)
    for old, new, gradient in zip(initial_weights, net.get_weights(), gradients, strict=True):
        np.testing.assert_allclose((old - new) / 0.5, gradient, atol=1e-7)
