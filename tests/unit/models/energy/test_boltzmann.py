import numpy as np
import pytest
from naive_energy import (
    assert_sampled_from,
    compute_finite_differences,
    compute_joint_probabilities,
    enumerate_states,
    make_random_boltzmann_machine,
)

from benchmarks.energy import data
from benchmarks.energy.classic_results import PARITY, can_learn_encoder
from netlet import BoltzmannMachine
from netlet.models.energy.boltzmann import find_unique_rows
from netlet.models.energy.boltzmann_training import ExactLoss


@pytest.mark.parametrize(("visible_count", "hidden_count"), [(4, 3), (5, 0), (1, 0), (2, 6)])
def test_log_likelihood_matches_enumeration(visible_count, hidden_count):
    machine = make_random_boltzmann_machine(visible_count, hidden_count)
    expected = compute_joint_probabilities(machine).reshape(2**visible_count, -1).sum(axis=1)
    np.testing.assert_allclose(
        np.exp(machine.log_likelihood(enumerate_states(visible_count))), expected, rtol=1e-11
    )


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_sample_frequencies_match_joint_and_conditional_probabilities(method):
    machine, S = make_random_boltzmann_machine(4, 2), enumerate_states(6)
    probabilities, options = compute_joint_probabilities(machine), {"method": method, "n_steps": 40}
    assert_sampled_from(machine.sample(20_000, hidden=True, **options), probabilities)
    probabilities *= (S[:, 0] == 1) & (S[:, 2] == 0)
    clamped = machine.sample(20_000, given=[1, np.nan, 0, np.nan], **options)
    assert_sampled_from(clamped, probabilities.reshape(16, 4).sum(axis=1) / probabilities.sum())


def test_exact_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    loss = ExactLoss(rng.random((30, 4)) < 0.3, rng.random((8, 7)) < 0.8, weight_decay=0.01)
    x = rng.normal(0, 0.5, loss.parameter_mask.sum())
    np.testing.assert_allclose(loss(x)[1], compute_finite_differences(lambda: loss(x)[0], x), atol=1e-8)


@pytest.mark.every_width
def test_gibbs_training_reaches_optimum_of_exact_training():
    X, options = data.make_noisy_prototypes(500, 8), {"weight_decay": 0.02, "random_state": 0}
    exact, chains = (BoltzmannMachine(0, method=method, **options).fit(X) for method in ("exact", "gibbs"))
    np.testing.assert_allclose(chains.weights_, exact.weights_, atol=0.06)
    np.testing.assert_allclose(chains.intercept_, exact.intercept_, atol=0.12)


def test_ais_matches_enumeration():
    machine, X = make_random_boltzmann_machine(4, 15), enumerate_states(4)
    estimate = machine.log_partition("ais", n_steps=1000)
    assert abs(estimate.value - machine.log_partition().value) < 4 * estimate.standard_error < 0.1
    np.testing.assert_allclose(machine.log_likelihood(X), machine.log_likelihood(X, "exact"), atol=0.25)


def test_complete_returns_most_probable_row():
    machine, V = make_random_boltzmann_machine(6, 2), enumerate_states(6)
    X, likelihoods = (
        np.where(np.random.default_rng(0).random(V.shape) < 0.4, np.nan, V),
        machine.log_likelihood(V),
    )
    expected = [V[np.where(((x == V) | np.isnan(x)).all(axis=1), likelihoods, -np.inf).argmax()] for x in X]
    np.testing.assert_array_equal(machine.complete(X), expected)


def test_complete_recovers_prototypes_in_large_machine():
    machine = BoltzmannMachine(4, n_iter=300, random_state=0).fit(data.make_noisy_prototypes(1000, 40))
    X = data.make_patterns(6, 40).astype(float)
    imputed = machine.complete(np.where(np.arange(40) % 2, np.nan, X))
    np.testing.assert_array_equal(imputed[:, ::2], X[:, ::2])
    assert (imputed == X).mean() > 0.97


def test_training_solves_encoder_problem():
    assert sum(map(can_learn_encoder, range(10))) >= 9


@pytest.mark.parametrize("options", [{}, {"n_hidden": 1}, {"method": "gibbs"}])
def test_parity_is_learned_only_with_hidden_units(options):
    def compute_parity_probability(**overrides):
        return np.exp(
            BoltzmannMachine(random_state=0, **options | overrides).fit(PARITY).log_likelihood(PARITY)
        ).sum()

    assert compute_parity_probability() > 0.9
    assert compute_parity_probability(n_hidden=0) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_masked_connections_keep_zero_weights(method):
    connections = np.add.outer(range(5), range(5)) % 3 > 0
    machine = BoltzmannMachine(2, connections=connections, method=method, n_iter=50, random_state=0).fit(
        PARITY
    )
    np.testing.assert_array_equal(machine.weights_ != 0, connections & ~np.eye(5, dtype=bool))


@pytest.mark.parametrize(("row_count", "column_count"), [(1, 1), (500, 4), (50, 16), (300, 17), (300, 70)])
def test_find_unique_rows_returns_each_row_once(row_count, column_count):
    A, B = np.random.default_rng(0).random((2, row_count, column_count)) < 1.5 / column_count
    (unique_rows, inverse), stacked = find_unique_rows(A, B), np.hstack([A, B])
    assert len(unique_rows) == len(np.unique(stacked, axis=0))
    np.testing.assert_array_equal(stacked[unique_rows][inverse], stacked)
