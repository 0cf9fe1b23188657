from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from netlet import Adam, Dense, Network
from netlet.models.table.defaults import make_member_configs
from netlet.models.table.embeddings.initialization import initialize_embedding
from netlet.models.table.embeddings.layers import MAX_EMBEDDING_WIDTH, EmbeddingLayout, FeatureEmbedding

pytestmark = pytest.mark.every_width

CARDINALITIES = [0, 2, 0, 5, 30, 0, 100, 0]


def generate_rows(count, seed=0):
    """Return smooth, binary, skewed and tied numeric features, and categories for each type of basis."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(n, size=count) if n else rng.normal(size=count) for n in CARDINALITIES])
    X[:, 2], X[:, 5], X[:, 7] = X[:, 2] > 0, np.exp(3 * X[:, 5]), X[:, 7].round()
    X[rng.random(X.shape) < 0.05 * (np.arange(len(CARDINALITIES)) != 2)] = np.nan
    return X.astype(np.float32)


def make_trainable_embedding(**changes):
    layer = initialize_embedding(
        generate_rows(300), CARDINALITIES, 300, make_member_configs(300, len(CARDINALITIES))[1], seed=0
    )
    return replace(layer, **{"ridge": 0.0, "lasso": 0.0} | changes)


def make_random_network(layers):
    network, rng = Network(layers, len(CARDINALITIES), random_state=0), np.random.default_rng(1)
    network.set_weights([rng.normal(0, 0.3, array.shape) for array in network.get_weights()])
    return network


def compute_reference_outputs(layout, table, X):
    outputs = []
    for x, cardinality, width, span in zip(
        X.T, layout.cardinalities, layout.widths, layout.entry_slices, strict=True
    ):
        entries = table.reshape(-1, MAX_EMBEDDING_WIDTH)[span, :width]
        if cardinality:
            outputs.append(entries[np.where((x >= 0) & (x < cardinality), x, cardinality).astype(int)])
        else:
            interpolated = np.column_stack(
                [np.interp(x, layout.knots[span][:-1], output[:-1]) for output in entries.T]
            )
            outputs.append(np.where(np.isnan(x)[:, None], entries[-1], interpolated))
    return np.hstack(outputs)


def test_fine_member_keeps_its_knot_count_for_mostly_zero_feature():
    X = np.where(np.arange(4000) % 10, 0, np.linspace(0.1, 2, 4000))[:, None].astype(np.float32)
    config = make_member_configs(len(X), 1)[1]
    knots = initialize_embedding(X, [0], len(X), config, seed=0).layout.knots
    assert np.count_nonzero((knots > 0) & (knots <= 2)) >= 0.9 * config.knot_count


@pytest.mark.parametrize("count", [1, 17, 500])
def test_feature_embedding_matches_interpolation_for_extreme_inputs(count):
    layer, X, rng = make_trainable_embedding(), generate_rows(count, seed=2), np.random.default_rng(0)
    extreme_values = rng.choice([np.inf, -np.inf, 1e30, -1, 100, 2, 2**31], X.shape)
    X = np.where(rng.random(X.shape) < 0.2, extreme_values, X).astype(np.float32)
    network = make_random_network([FeatureEmbedding(layer.layout)])
    assert_allclose(
        network.predict(X), compute_reference_outputs(layer.layout, network.get_weights()[0], X), atol=1e-5
    )


def test_compute_table_reproduces_trainable_embedding_outputs():
    layer, X = make_trainable_embedding(), generate_rows(200, seed=2)
    network = make_random_network([layer])
    assert_allclose(
        network.predict(X),
        compute_reference_outputs(layer.layout, layer.compute_table(*network.get_weights()), X),
        atol=1e-5,
    )


def test_embedding_gradients_match_finite_differences_with_penalties():
    X, rng = generate_rows(50, seed=2), np.random.default_rng(0)
    network, T = (
        make_random_network([make_trainable_embedding(ridge=0.2, lasso=0.1), Dense(2, "identity")]),
        rng.normal(size=(50, 2)),
    )
    weights, gradients = network.get_weights(), network.gradients(X, T)
    # Coefficients beyond a feature's width are padding: no output reads them, and kernels may skip them.
    used = [
        gradient != 0
        for gradient in make_random_network([make_trainable_embedding(), Dense(2, "identity")]).gradients(
            X, T
        )
    ]

    def compute_objective(index, change):
        perturbed = [array + change if k == index else array for k, array in enumerate(weights)]
        network.set_weights(perturbed)
        return network.evaluate(X, T) + 0.1 * np.square(perturbed[0]).sum() + 0.1 * np.abs(perturbed[1]).sum()

    for index in (0, 1) * 4:  # along either parameter the loss is a parabola, so differences are exact
        direction = rng.uniform(-0.5, 0.5, weights[index].shape) * weights[index] * used[index]
        difference = (compute_objective(index, direction) - compute_objective(index, -direction)) / 2
        assert np.vdot(gradients[index], direction) == pytest.approx(difference, abs=1e-4)


def test_feature_with_zero_gate_has_no_effect_after_training():
    X, network = (
        generate_rows(300),
        Network(
            [make_trainable_embedding(lasso=0.01), Dense(1, "identity")], len(CARDINALITIES), random_state=0
        ),
    )
    weights = network.get_weights()
    weights[1][0] = 0
    network.set_weights(weights)
    network.fit(X, np.nan_to_num(X[:, 0]), optimizer=Adam(0.05), epochs=3)
    changed = X.copy()
    changed[:, 0] += 1
    assert_array_equal(network.predict(changed), network.predict(X))


@pytest.mark.parametrize(
    ("cardinalities", "sizes", "widths", "knots"),
    [
        ([0], [2], [1], [1, 1, 0]),
        ([0], [2], [1], [0, np.inf, 0]),
        ([0], [1], [1], [0, 0]),
        ([0], [3], [1], [0, 1, 0]),
        ([0], [2], [17], [0, 1, 0]),
        ([0], [2], [-1], [0, 1, 0]),
        ([3], [2], [1], [0, 0, 0]),
        ([0, 0], [2], [1], [0, 1, 0]),
        ([0], [2.0], [1], [0, 1, 0]),
        ([], [], [], []),
    ],
)
def test_embedding_layout_rejects_invalid_arguments(cardinalities, sizes, widths, knots):
    with pytest.raises(ValueError, match=r"knots|size|whole|integer|zip"):
        EmbeddingLayout(cardinalities, sizes, widths, np.array(knots, np.float32))
