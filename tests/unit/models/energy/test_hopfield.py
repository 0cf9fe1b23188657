import numpy as np
import pytest

from benchmarks.energy import classic_results, data, numpy_models
from netlet import DivergenceError, Hopfield, InputError

RULES = "hebb", "storkey", "projection"


def test_each_rule_matches_its_equation():
    P, n = data.make_patterns(5, 12) * 2.0 - 1, 12
    W = np.zeros((n, n))
    for x in P:
        h = np.array(
            [[sum(W[i, k] * x[k] for k in range(n) if k not in (i, j)) for j in range(n)] for i in range(n)]
        )
        W += (np.outer(x, x) - x[:, None] * h.T - h * x) / n * (1 - np.eye(n))
    for rule, expected in zip(RULES, [P.T @ P / n, W, np.linalg.pinv(P) @ P], strict=True):
        np.testing.assert_allclose(Hopfield(rule).fit(P).weights_, expected * (1 - np.eye(n)), atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_recall_updates_asynchronously_and_never_increases_energy(rule):
    net = Hopfield(rule, random_state=3).fit(data.make_patterns(60, 500))
    W, probes = net.weights_, data.make_patterns(8, 500, seed=1) * 2.0 - 1
    S, energies = probes.copy(), [net.energy(probes)]
    for sweep_count in range(1, 4):
        for unit in np.random.default_rng(3).permutation(500):
            S[:, unit] *= np.where(S[:, unit] * (S @ W[unit]) < -1e-9, -1, 1)
        np.testing.assert_array_equal(net.recall(probes, sweep_count), S)
        energies.append(net.energy(S))
    S = net.recall(probes)
    assert (S * (S @ W) > -1e-9).all()
    assert (np.diff([*energies, net.energy(S)], axis=0) <= 1e-9).all()
    np.testing.assert_allclose(net.energy(S), -(S @ W * S).sum(axis=1) / 2)


def test_hebbian_recall_fails_above_theoretical_capacity():
    assert classic_results.measure_overlap("hebb", 55) > 0.98
    assert classic_results.measure_overlap("hebb", 100) < 0.7


def test_storkey_capacity_is_at_least_twice_hebbian_capacity():
    assert classic_results.measure_capacity("storkey") >= 2 * classic_results.measure_capacity("hebb") > 40


@pytest.mark.parametrize(
    "P",
    [data.make_patterns(250, 500), classic_results.make_correlated_patterns(250)],
    ids=["random", "correlated"],
)
def test_projection_rule_stores_half_as_many_patterns_as_units(P):
    net = Hopfield("projection", random_state=0).fit(np.vstack([P, P[:5]]))
    np.testing.assert_array_equal(net.recall(P), P)
    assert (net.recall(data.flip_bits(P, 0.01)) == P).all(axis=1).mean() > 0.9


@pytest.mark.parametrize("off_value", [0, -1])
def test_recall_imputes_nan_in_encoding_of_input(off_value):
    P = np.where(data.make_patterns(5, 100), 1.0, off_value)
    net = Hopfield(random_state=0).fit(P)
    np.testing.assert_array_equal(net.recall(np.where(np.arange(100) < 60, np.nan, P)), P)
    assert set(net.recall(np.full((1, 100), np.nan)).ravel()) <= {off_value, 1}
    other_encoding = np.where(P == 1, 1, -1 - off_value)
    np.testing.assert_array_equal(net.recall(other_encoding), other_encoding)


def test_mixed_encodings_and_nan_in_patterns_raise_input_error():
    net = Hopfield().fit([[1, -1, 1]])
    with pytest.raises(InputError, match="NaN for missing values"):
        net.recall([[1, 0, -1]])
    with pytest.raises(InputError, match="NaN in row 0, column 1"):
        net.fit([[1, np.nan]])
    assert net.recall([[1, -1, np.nan]]).tolist() == [[1, -1, 1]]


def test_weight_overflow_raises_divergence_error():
    with pytest.raises(DivergenceError, match="too many"):
        Hopfield("storkey").fit(np.tile(data.make_patterns(3, 12), (3000, 1)))


def test_blocked_storkey_rule_matches_sequential_reference():
    P = data.make_patterns(75, 90)
    np.testing.assert_allclose(
        Hopfield("storkey").fit(P).weights_, numpy_models.compute_storkey_weights(P * 1.0), atol=1e-12
    )
