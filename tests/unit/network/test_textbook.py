"""backprop="split" and the back query of Rashid (2016), layer activations, and the summary."""

import naive
import numpy as np
import pytest
from scipy.special import expit, logit

import netlet
from netlet import LBFGS, SGD, Adam, BatchNorm, Dense, Dropout, InputError, Network

LAYER_SIZES = [(3, 4, 3), (5, 9, 2, 3), (130, 37, 18, 7, 4)]


def make_network(sizes, bias=False, **settings):
    layers = [Dense(units, "sigmoid", bias, "uniform") for units in sizes[1:]]
    return Network(layers, sizes[0], **{"dtype": "float64", "random_state": 0} | settings)


def make_data(sizes, row_count=70):
    rng = np.random.default_rng(0)
    X = rng.uniform(0.01, 1, (row_count, sizes[0]))
    labels = rng.integers(sizes[-1], size=row_count)
    return X, 0.01 + 0.98 * np.eye(sizes[-1])[labels]


def test_split_backprop_matches_rashids_equations():
    (X, T), net = make_data((3, 4, 3)), make_network((3, 4, 3), backprop="split")
    W1, W2 = net.get_weights()
    for x, t in [*zip(X, T, strict=True)] * 20:
        h = expit(x @ W1)
        y = expit(h @ W2)
        hidden_error = (t - y) @ W2.T
        W2 += 0.1 * np.outer(h, (t - y) * y * (1 - y))
        W1 += 0.1 * np.outer(x, hidden_error * h * (1 - h))
    net.fit(X, T, optimizer=SGD(0.1), batch_size=1, epochs=20, shuffle=False)
    naive.assert_all_close(net.get_weights(), [W1, W2], 1e-11)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-4)])
@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("sizes", LAYER_SIZES, ids=str)
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("backprop", ["exact", "split"])
def test_exact_and_split_backprop_match_reference(backprop, bias, sizes, batch_size, dtype, tolerance):
    (X, T), net = make_data(sizes), make_network(sizes, bias, backprop=backprop, dtype=dtype)
    initial_weights, split = net.get_weights(), backprop == "split"
    assert len(initial_weights) == (len(sizes) - 1) * (1 + bias)
    naive.assert_all_close(
        net.gradients(X, T),
        naive.compute_gradients(net.layers, initial_weights, X, T, split=split),
        tolerance,
    )
    net.fit(X, T, optimizer=SGD(0.3), batch_size=batch_size, epochs=3, shuffle=False)
    expected = naive.train(net.layers, initial_weights, X, T, SGD(0.3), batch_size, 3, split=split)
    naive.assert_all_close(net.get_weights(), expected, tolerance)


@pytest.mark.parametrize(("batch_size", "momentum"), [(1, 0), (1, 0.5), (8, 0)])
@pytest.mark.parametrize(
    ("activations", "loss"),
    [
        (("tanh", "relu", "identity"), "squared_error"),
        (("identity", "silu", "sigmoid"), "cross_entropy"),
        (("sigmoid", "tanh", "softmax"), "cross_entropy"),
        (("softmax", "tanh", "softmax"), "squared_error"),
        (("relu", "sigmoid", "exp"), "poisson"),
    ],
)
def test_split_backprop_matches_reference_for_other_activations_and_losses(
    activations, loss, batch_size, momentum
):
    layers = [Dense(units, name) for units, name in zip((19, 6, 3), activations, strict=True)]
    net = Network(layers, 5, loss, backprop="split", dtype="float64", random_state=0)
    (X, T), optimizer = make_data((5, 3)), SGD(0.05, momentum)
    T = T.round()
    expected = naive.train(layers, net.get_weights(), X, T, optimizer, batch_size, 2, loss=loss, split=True)
    net.fit(X, T, optimizer=optimizer, batch_size=batch_size, epochs=2, shuffle=False)
    naive.assert_all_close(net.get_weights(), expected, 1e-10)


def test_saved_split_backprop_differs_from_exact_only_in_hidden_layers(tmp_path):
    X, T = make_data((3, 4, 3))
    make_network((3, 4, 3), backprop="split").save(tmp_path / "net")
    split, exact = netlet.load(tmp_path / "net").gradients(X, T), make_network((3, 4, 3)).gradients(X, T)
    np.testing.assert_allclose(split[1], exact[1], rtol=1e-12)
    assert np.linalg.norm(split[0]) > 3 * np.linalg.norm(exact[0])  # the sigmoid's derivative is at most 1/4


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("sizes", LAYER_SIZES, ids=str)
def test_backquery_matches_its_definition(sizes, bias):
    net, T = make_network(sizes, bias), make_data(sizes, 5)[1]
    expected = T
    for W in net.get_weights()[:: 1 + bias][::-1]:
        rows = logit(expected) @ W.T
        expected = np.array([np.interp(row, (row.min(), row.max()), (0.01, 0.99)) for row in rows])
    naive.assert_all_close([net.backquery(T), net.backquery(T.round())], [expected, expected], 1e-12)


def test_backquery_recovers_training_patterns():
    rng = np.random.default_rng(0)
    patterns, y = rng.random((4, 64)) < 0.3, rng.integers(4, size=400)
    X, targets = patterns[y] ^ (rng.random((400, 64)) < 0.1), 0.01 + 0.98 * np.eye(4)
    net = make_network((64, 20, 4), backprop="split").fit(
        X, targets[y], optimizer=SGD(0.1), batch_size=1, epochs=3
    )
    correlations = np.corrcoef(net.backquery(targets), patterns)[:4, 4:]
    assert correlations.argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert correlations.diagonal().min() > 0.6


def test_backquery_through_a_single_unit_is_finite():
    assert make_network((3, 1, 2)).backquery([[0.99, 0.01]]).tolist() == [[0.5, 0.5, 0.5]]


def test_activations_match_reference_and_summary_counts_parameters():
    net, (X, _) = make_network((5, 9, 2, 3), bias=True), make_data((5, 3))
    naive.assert_all_close(net.activations(X), naive.forward(net.layers, net.get_weights(), X)[1][1:], 1e-12)
    assert [line.split()[-1] for line in net.summary().splitlines()[2:]] == ["54", "20", "9", "83"]


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (
            lambda: make_network((3, 3), backprop="split").fit(*make_data((3, 3)), optimizer=Adam()),
            "requires SGD",
        ),
        (
            lambda: make_network((3, 3), backprop="split").fit(*make_data((3, 3)), optimizer=LBFGS()),
            "requires SGD",
        ),
        (lambda: Network([Dense(3, "relu"), Dropout(0.5)], 3, backprop="split"), "Dense layers only"),
        (lambda: Network([Dense(2, "relu"), BatchNorm()], 3).backquery([[0, 1]]), "BatchNorm"),
        (lambda: make_network((3, 2)).backquery([[0, 1.5]]), r"outputs in \[0, 1\]"),
        (lambda: make_network((3, 2)).backquery([[0, 1, 0]]), r"\(rows, 2\)"),
    ],
)
def test_unsupported_split_backprop_and_backquery_arguments_raise_input_error(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()
